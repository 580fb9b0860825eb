//! `mcpool install` and `uninstall`: put `mcpool run` in front of the clients' servers, and take
//! it away again.

mod edit;
mod files;
mod plan;
mod records;
mod report;
#[cfg(test)]
mod tests;

use std::env::consts::EXE_SUFFIX;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use crate::cli::Installing;
use crate::clients::{Source, discover, same_file};
use crate::console::text::count;
use crate::home::Home;
use crate::platform::files::real_path;
use crate::sharing::Surroundings;
use crate::terminal::{complain, print, printable};
use edit::Edit;
use plan::{Action, Goal, Plan, Planner};
use records::Records;

pub use plan::survives_the_move;

/// How often to start again on a file that its client keeps writing.
const ATTEMPTS: usize = 5;

/// Wraps each stdio server. Those named in `share` are shared even if they are not known.
pub fn install(options: &Installing, share: &[String]) -> Result<ExitCode> {
    let surroundings = Surroundings::current()?;
    let program = &own_path(&surroundings)?;
    pursue(Goal::Install { program, share }, options, &surroundings)
}

/// Unwraps each server that `install` wrapped.
pub fn uninstall(options: &Installing) -> Result<ExitCode> {
    pursue(Goal::Uninstall, options, &Surroundings::current()?)
}

fn pursue(goal: Goal<'_>, options: &Installing, surroundings: &Surroundings) -> Result<ExitCode> {
    let home = Home::locate()?;
    let records = Records::load(&home)?;
    let planner = Planner { goal, surroundings };
    let sources = sources(options, surroundings)?;
    let mut code = ExitCode::SUCCESS;
    let mut fail = |error: anyhow::Error| {
        complain(format_args!("{error:#}"));
        code = ExitCode::FAILURE;
    };

    let mut plans = Vec::new();
    for source in &sources {
        plans.extend(read(&planner, source, &records).map_err(&mut fail).ok());
    }
    match planner.goal {
        Goal::Install { share, .. } => check_names(share, &plans)?,
        Goal::Uninstall if options.config.is_none() && options.client.is_empty() => {
            mention_other_files(&records, &sources)?;
        }
        Goal::Uninstall => {}
    }
    let mut descriptions = plans
        .iter()
        .flat_map(|plan| report::describe(plan, surroundings));
    descriptions.try_for_each(print)?;

    plans.retain(|plan| plan.edited != plan.text);
    let servers = plans.iter().flat_map(Plan::changes).count();
    let summary = format!(
        "{} in {}",
        count(servers, "server"),
        count(plans.len(), "file")
    );
    if sources.is_empty() {
        print("Found no client's config file. Name one with --config.")?;
    } else if plans.is_empty() {
        print("Nothing to change.")?;
    } else if options.dry_run {
        print(format_args!("Would change {summary}."))?;
    } else if !options.yes && !confirm(&format!("Change {summary}?"))? {
        print("Nothing was changed.")?;
        return Ok(ExitCode::FAILURE);
    } else {
        home.create()?;
        let _lock = files::lock(&home).context("cannot lock the pool's home")?;
        let mut changed = false;
        for plan in &plans {
            changed |= carry_out(&planner, plan, &home).map_err(&mut fail).is_ok();
        }
        if changed {
            print("Restart your clients for this to take effect.")?;
        }
    }
    Ok(code)
}

/// A project's file counts only when it is named: teammates may not have mcpool.
fn sources(options: &Installing, surroundings: &Surroundings) -> Result<Vec<Source>> {
    let mut found = discover(surroundings);
    let Some(path) = &options.config else {
        found.retain(|found| options.client.is_empty() || options.client.contains(&found.client));
        return Ok(found);
    };
    let mut source = Source::at(path);
    match options.client[..] {
        [] => {}
        [client] => source.client = client,
        _ => bail!("a file belongs to one client; give --client once with --config"),
    }
    Ok(vec![source])
}

fn read(planner: &Planner<'_>, source: &Source, records: &Records) -> Result<Plan> {
    let plan = planner.plan(source, source.text()?, records)?;
    ensure!(
        plan.edited == plan.text || files::is_writable(&source.path),
        "{} is read-only; make it writable, or change whatever generates it",
        source.path.display()
    );
    Ok(plan)
}

fn check_names(share: &[String], plans: &[Plan]) -> Result<()> {
    for name in share {
        let mut steps = plans.iter().flat_map(|plan| &plan.steps);
        ensure!(
            steps.any(|step| step.name == *name),
            "there is no server `{name}` to share; `mcpool list` shows the names"
        );
    }
    Ok(())
}

fn mention_other_files(records: &Records, sources: &[Source]) -> io::Result<()> {
    for file in records.files() {
        if file.exists() && !sources.iter().any(|source| same_file(&source.path, file)) {
            let file = file.to_string_lossy();
            let file = printable(&file);
            print(format_args!(
                "{file} uses mcpool too; name it with --config to restore it.\n"
            ))?;
        }
    }
    Ok(())
}

fn confirm(question: &str) -> Result<bool> {
    write!(io::stdout(), "{question} [y/N] ")?;
    io::stdout().flush()?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        print("")?;
        bail!("there was no answer, so nothing was changed; pass --yes to go ahead unasked");
    }
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

/// Makes the agreed changes in the file as it is now: its client may have written it meanwhile.
fn carry_out(planner: &Planner<'_>, agreed: &Plan, home: &Home) -> Result<()> {
    let path = &agreed.source.path;
    let shown = path.to_string_lossy();
    let mut records = Records::load(home)?;
    for _ in 0..ATTEMPTS {
        let plan = read(planner, &agreed.source, &records)?;
        ensure!(
            plan.changes().eq(agreed.changes()),
            "the servers in {shown} have changed meanwhile, so it was left alone; run this again"
        );
        let backup = files::back_up(home, path, &plan.text)
            .with_context(|| format!("cannot back up {shown}, so it was left alone"))?;
        // A record is written before its change and dropped after it, so a crash loses none.
        for (step, edit) in plan.changes() {
            if matches!(edit, Edit::Wrap(_)) {
                records.insert(path, &step.keys, step.args);
            }
        }
        records.save(home)?;
        let replaced = files::replace(path, &plan.text, &plan.edited);
        if !replaced.with_context(|| format!("cannot write {shown}"))? {
            continue;
        }
        if matches!(planner.goal, Goal::Uninstall) {
            let left = || {
                plan.steps
                    .iter()
                    .filter(|step| matches!(step.action, Action::Leave(_)))
            };
            records.forget(path, |keys| left().any(|step| step.keys == keys));
            records.save(home)?;
        }
        let done = format!("Changed {shown}; the old file is {}", backup.display());
        return Ok(print(printable(&done))?);
    }
    bail!("{shown} keeps changing, so it was left alone; close its client and run this again")
}

/// This program's path. A link on the PATH is preferred: a package manager keeps that through
/// upgrades, and not the folder that it leads to.
fn own_path(surroundings: &Surroundings) -> Result<String> {
    let real = std::env::current_exe().and_then(|path| real_path(&path));
    let real = real.context("cannot find this program's own path")?;
    let search_path = surroundings.env.get("PATH");
    let folders = search_path.into_iter().flat_map(std::env::split_paths);
    let mut links = folders.map(|folder| folder.join(format!("mcpool{EXE_SUFFIX}")));
    let link = links.find(|link| link.is_absolute() && same_file(link, &real));
    let path: PathBuf = link.unwrap_or(real);
    let text = path.to_str().filter(|text| !text.contains(['$', '{']));
    text.map(Into::into).with_context(|| {
        let path = path.display();
        format!("clients would misread the path {path}; move mcpool to a plainer one")
    })
}
