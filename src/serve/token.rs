//! The bearer token: from `MCPOOL_TOKEN`, or else generated once and stored for its owner alone.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::home::Home;
use crate::platform::files;
use crate::terminal::complain;

const VARIABLE: &str = "MCPOOL_TOKEN";
const VERSION: u32 = 1;

/// It has no `Debug` or `Display`, so that it cannot reach a log.
pub struct Token(String);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    token: String,
}

impl Token {
    pub fn obtain(home: &Home) -> Result<Self> {
        if let Some(given) = std::env::var_os(VARIABLE).filter(|given| !given.is_empty()) {
            return Self::new(&given.to_string_lossy()).context(VARIABLE);
        }
        let path = home.token_file();
        let stored = create_unless_there(home.path(), &path).and_then(|()| read(&path));
        let token =
            stored.with_context(|| format!("cannot use the token in {}", path.display()))?;
        complain(format_args!("the token is in {}", path.display()));
        Ok(token)
    }

    fn new(text: &str) -> Result<Self> {
        let text = text.trim();
        ensure!(
            !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic()),
            "a token must be printable ASCII with no spaces"
        );
        Ok(Self(text.into()))
    }

    /// Whether the value of an `Authorization` header has this token.
    pub fn is_in(&self, authorization: &[u8]) -> bool {
        authorization
            .split_at_checked(7)
            .is_some_and(|(scheme, token)| {
                scheme.eq_ignore_ascii_case(b"bearer ")
                    && token.trim_ascii().ct_eq(self.0.as_bytes()).into()
            })
    }
}

/// 128 bits from the operating system's generator.
pub fn random() -> u128 {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system has random numbers");
    u128::from_le_bytes(bytes)
}

/// Of two that start at once, one's token is stored, and both read that.
fn create_unless_there(folder: &Path, path: &Path) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let stored = Stored {
        version: VERSION,
        token: format!("{:032x}{:032x}", random(), random()),
    };
    let mut file = tempfile::Builder::new().make_in(folder, files::create_private)?;
    writeln!(file, "{}", serde_json::to_string(&stored)?)?;
    files::sync(file.as_file())?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => {
            Err(failure.error.into())
        }
        _ => Ok(()),
    }
}

fn read(path: &Path) -> Result<Token> {
    ensure!(
        files::is_private(path)?,
        "other users have access to it; delete it to get a new token"
    );
    // The parser's own message could quote the token.
    match serde_json::from_str::<Stored>(&std::fs::read_to_string(path)?) {
        Ok(stored) if stored.version == VERSION => Token::new(&stored.token),
        Ok(stored) if stored.version > VERSION => {
            bail!("a newer mcpool wrote it; upgrade, or set {VARIABLE}")
        }
        _ => bail!("it is damaged; delete it to get a new token"),
    }
}
