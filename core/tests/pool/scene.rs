//! A pool, a clock, and a short way to say what must happen.

use std::time::Duration;

use mcpool_core::Time;
use mcpool_core::pool::record::Record;
use mcpool_core::pool::{Event, Options, Pool};

/// Targets. `A2` is the same name as `A`, with another config.
pub const A: &str = r#"name="a" key=1 transport="stdio""#;
pub const A2: &str = r#"name="a" key=2 transport="stdio""#;
pub const B: &str = r#"name="b" key=3 transport="stdio""#;
pub const PRIVATE: &str = r#"name="a" key=1 transport="stdio" private=true"#;

/// `A`, over another transport.
pub fn over(transport: &str) -> String {
    A.replace("stdio", transport)
}

pub struct Scene {
    pub pool: Pool,
    now: Time,
}

impl Scene {
    /// Sessions 1 to 9 are open.
    pub fn with(options: Options) -> Self {
        let mut scene = Self {
            pool: Pool::new(options),
            now: Time::ZERO,
        };
        for session in 1..=9 {
            scene.on(&format!("open-session session={session}"), "");
        }
        scene
    }

    pub fn new() -> Self {
        Self::with(Options::default())
    }

    /// Session 1 holds lease 1 on entry 1, which runs `target` as spawn 1.
    pub fn holding(target: &str) -> Self {
        let mut scene = Self::new();
        scene.start(1, target);
        scene
    }

    /// Like [`Self::holding`], after the lease was released.
    pub fn idle() -> Self {
        let mut scene = Self::holding(A);
        scene.release(1, "");
        scene
    }

    /// Like [`Self::holding`], after the process went.
    pub fn crashed() -> Self {
        let mut scene = Self::holding(A);
        scene.on("gone spawn=1", "close lost; emit disconnected");
        scene
    }

    /// `expected` has all the commands, in order and between `;`, each with some of its words.
    #[track_caller]
    pub fn on(&mut self, event: &str, expected: &str) -> &mut Self {
        let record = Record::parse(&format!("mcpool-trace 1\n0 {event}")).unwrap();
        self.step(record.steps()[0].event.clone(), expected)
    }

    #[track_caller]
    fn step(&mut self, event: Event, expected: &str) -> &mut Self {
        let mut out = Vec::new();
        self.pool.step(self.now, event.clone(), &mut out);
        let given: Vec<_> = out.iter().map(ToString::to_string).collect();
        let wanted: Vec<_> = expected.split_terminator(';').collect();
        let fits = |(given, wanted): (&String, &&str)| {
            let mut words = wanted.split_whitespace();
            words.all(|word| given.split(' ').any(|other| other == word))
        };
        assert!(
            given.len() == wanted.len() && given.iter().zip(&wanted).all(fits),
            "`{event}` must give {wanted:?}, and gave {given:#?}"
        );
        self
    }

    /// The session has the lease's number.
    #[track_caller]
    pub fn acquire(&mut self, lease: u64, target: &str, expected: &str) -> &mut Self {
        self.on(
            &format!("acquire lease={lease} session={lease} {target}"),
            expected,
        )
    }

    /// A cold acquire that succeeds. Its lease and spawn have this number.
    #[track_caller]
    pub fn start(&mut self, number: u64, target: &str) -> &mut Self {
        self.acquire(number, target, &format!("spawn spawn={number}"));
        self.on(
            &format!("connected spawn={number}"),
            &format!("grant lease={number}"),
        )
    }

    #[track_caller]
    pub fn release(&mut self, lease: u64, expected: &str) -> &mut Self {
        self.on(&format!("release lease={lease} linger=true"), expected)
    }

    /// Time passes, and no timer fires.
    pub fn wait(&mut self, millis: u64) -> &mut Self {
        self.now = self.now + Duration::from_millis(millis);
        self
    }

    /// The next deadline is exactly this far off. A timer before it does nothing.
    #[track_caller]
    pub fn after(&mut self, millis: u64, expected: &str) -> &mut Self {
        let left = self.pool.next_deadline().map(|at| at.since(self.now));
        assert_eq!(left, Some(Duration::from_millis(millis)));
        self.wait(millis - 1).step(Event::Timer, "");
        self.wait(1).step(Event::Timer, expected)
    }

    #[track_caller]
    pub fn has_no_timer(&mut self) -> &mut Self {
        assert_eq!(self.pool.next_deadline(), None);
        self
    }

    /// No entry, process, slot or timer is left.
    #[track_caller]
    pub fn is_empty(&mut self) -> &mut Self {
        let snapshot = self.pool.snapshot();
        assert_eq!((snapshot.total, snapshot.subprocess_count), (0, 0));
        assert_eq!(self.pool.budget().reserved, [].into());
        self.has_no_timer()
    }
}
