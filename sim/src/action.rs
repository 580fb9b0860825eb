//! Everything that can happen in the world. A script is a list of these.

use strum::{Display, EnumString, VariantArray};

/// A client: one session's use of one server. Written `c1`.
pub type Client = u8;
/// A session. Written `s1`.
pub type Session = u8;
/// A process or connection, counted from 1 in the order of the spawns. Written `p1`.
pub type Process = u32;
/// Virtual time, in milliseconds.
pub type Millis = u64;

/// One step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// A client acquires a server.
    Open(Client, Opening),
    /// A client does something. The number picks among its open requests, from the oldest.
    Client(Client, ClientVerb, u8),
    /// A process does something. The number picks among its open requests, from the oldest.
    Process(Process, ProcessVerb, u8),
    /// A session closes.
    Close(Session),
    /// The host restarts a name, or its entry with this index.
    Restart(Server, Option<u32>),
    /// The host's config lists this name as disabled, and the others as enabled.
    Disable(Server),
    /// Time passes, and each timer fires when it is due.
    Wait(Millis),
    /// The clock jumps, and no timer fires.
    Jump(Millis),
    /// Something that needs no subject.
    World(WorldVerb),
}

/// What a client asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Opening {
    /// Its session.
    pub session: Session,
    /// The server's name.
    pub server: Server,
    /// The server's config.
    pub config: Config,
    /// Who may share the server.
    pub scope: Scope,
    /// The tools that it sees.
    pub view: View,
    /// Its roots, if it has the capability.
    pub roots: Option<Root>,
}

/// Declares an enum whose variants are words of a script.
macro_rules! words {
    ($($(#[$doc:meta])* enum $name:ident { $($body:tt)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name { $($body)* }
    )*};
}
pub(crate) use words;

words! {
    /// A server's name.
    #[derive(Default)]
    enum Server {
        /// `a`.
        #[default]
        A,
        /// `a::b`, which a match by prefix would take for `a`.
        #[strum(serialize = "a::b")]
        Ab,
        /// `b`.
        B,
    }

    /// A server's config. Each differs from the plain one in one field.
    #[derive(Default)]
    enum Config {
        /// A stdio server with an OAuth identity.
        #[default]
        Plain,
        /// Another value of a variable.
        OtherEnv,
        /// Another OAuth client secret.
        OtherSecret,
        /// Other OAuth audiences.
        OtherAudience,
        /// Another OAuth redirect address.
        OtherRedirect,
        /// Calls time out after 20 s.
        Hasty,
        /// Streamable HTTP, which is not pooled.
        Http,
    }

    /// Who may share a client's server.
    #[derive(Default)]
    enum Scope {
        /// Anyone with the same key.
        #[default]
        Shared,
        /// Nobody.
        Private,
        /// Anyone, even once the server has sent an elicitation.
        Insisting,
        /// Anyone, but a process that was called closes with its last client.
        Fresh,
        /// Anyone who also wants one call at a time.
        Serial,
    }

    /// A filter on the tools `read` and `write`, and on the one that names the list's version.
    #[derive(Default)]
    enum View {
        /// No filter.
        #[default]
        AllTools,
        /// Excludes `write`.
        NoWrite,
        /// Includes only `read`.
        OnlyRead,
    }

    /// A client's roots.
    enum Root {
        /// `file:///x`.
        RootX,
        /// `file:///y`.
        RootY,
    }

    /// What a client can do.
    enum ClientVerb {
        /// Calls the tool `read`, with a progress token.
        Call,
        /// Calls the tool `write`.
        CallWrite,
        /// Lists the tools.
        List,
        /// Subscribes to the resource.
        Subscribe,
        /// Unsubscribes from it.
        Unsubscribe,
        /// Pings.
        Ping,
        /// Sends two calls and a ping as one batch.
        Batch,
        /// Sends a request that is not JSON-RPC.
        Garble,
        /// Sends `initialize` again, after an error.
        Initialize,
        /// Cancels an open request.
        Cancel,
        /// Answers an elicitation.
        Answer,
        /// Changes to the other root.
        ChangeRoots,
        /// Changes to the next filter.
        ChangeFilter,
        /// Drops its lease or its acquire, or kills its shim.
        Release,
        /// The daemon reads the next thing that its shim wrote.
        Send,
        /// Its shim reads the next thing that the daemon wrote.
        Receive,
    }

    /// What a process can do.
    enum ProcessVerb {
        /// Its spawn is carried out.
        Start,
        /// It reads the next line.
        Read,
        /// The hub hears the next thing that it did.
        Report,
        /// It answers an open request.
        Reply,
        /// It answers one with an error.
        Fail,
        /// It drops a cancelled one without an answer.
        Forget,
        /// It reports progress on a call.
        Progress,
        /// It sends a log notice about a call.
        Log,
        /// It sends an elicitation for a call.
        Elicit,
        /// Its tools change.
        ChangeTools,
        /// Its resource changes.
        Update,
        /// It sends its last reply again.
        Repeat,
        /// It sends a reply to nothing, and a line that is not JSON.
        Babble,
        /// It stops reading.
        Hang,
        /// It reads again.
        Wake,
        /// It dies or fails to start. Its children may live on.
        Crash,
        /// Its whole tree is gone.
        Exit,
    }

    /// What needs no subject.
    enum WorldVerb {
        /// The timer fires, whether or not it is due.
        Timer,
        /// Every spawn is carried out, and every queue runs empty.
        Settle,
        /// The host's config lists every name as enabled.
        Configure,
        /// The host drains the pool.
        Drain,
        /// The daemon is killed, and its servers with it.
        KillDaemon,
        /// Faults stop, every client is served and leaves, and the pool idles out.
        FinishIdle,
        /// Faults stop, every client is served, and the pool drains.
        FinishDrain,
    }
}

impl Server {
    pub(crate) const COUNT: usize = Self::VARIANTS.len();
}

impl ProcessVerb {
    /// Whether it is about one of the process's open requests.
    pub(crate) fn picks_a_request(self) -> bool {
        matches!(
            self,
            Self::Reply | Self::Fail | Self::Forget | Self::Progress | Self::Log | Self::Elicit
        )
    }
}
