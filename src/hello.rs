//! Turns the options of `mcpool run` into what the pool is asked for.

use anyhow::Result;
use mcpool_core::Launch;
use mcpool_core::hub::Sharing;
use mcpool_driver::os_bytes;

use crate::cli::Run;
use crate::control::Hello;
use crate::sharing::{self, Scope, Surroundings};

/// Asks for `run.command`, as a session in `surroundings` would have started it.
pub fn for_command(run: &Run, surroundings: &Surroundings) -> Result<Hello> {
    let request = sharing::Request {
        name: run.name.clone(),
        scope: run.scope,
        keep_env: run.keep_env.clone(),
        drop_env: run.drop_env.clone(),
        serial: run.serial,
        command: run.command.clone(),
    };
    let plan = sharing::plan(&request, surroundings)?;
    let launch = Launch {
        command: Some(os_bytes(plan.program)),
        args: plan.args.into_iter().map(os_bytes).collect(),
        cwd: Some(os_bytes(plan.cwd)),
        noise: (plan.env.iter().map(|(name, _)| name))
            .filter(|name| plan.scope == Scope::Session && sharing::is_noise(name))
            .map(os_bytes)
            .collect(),
        env: (plan.env.iter())
            .map(|(name, value)| (os_bytes(name), os_bytes(value)))
            .collect(),
        umask: plan.umask,
        stamps: plan.stamps,
        ..Launch::default()
    };
    let sharing = Sharing {
        private: plan.scope == Scope::Session,
        insists: plan.explicit_scope,
        starts_fresh: !plan.explicit_scope && !plan.known_shareable,
        hides_roots: plan.scope == Scope::Global,
        keep_warm: run.keep_warm,
        serial: plan.serial,
    };
    Ok(for_launch(run, &plan.name, launch, sharing))
}

/// Asks for `launch`, with the filters of `run`.
pub fn for_launch(run: &Run, name: &str, launch: Launch, sharing: Sharing) -> Hello {
    // People write lists as "a, b".
    let names = |list: &Vec<String>| list.iter().map(|name| name.trim().to_owned()).collect();
    Hello {
        name: name.into(),
        launch,
        sharing,
        include_tools: run.include_tools.as_ref().map(names),
        exclude_tools: names(&run.exclude_tools),
        start_timeout: None,
        resume: None,
    }
}
