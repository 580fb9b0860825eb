//! A plan as a diff. It shows command lines alone, and those without their secrets.

use super::plan::{Action, Outcome, Plan};
use crate::clients::shown;
use crate::sharing::Surroundings;
use crate::terminal::printable;

/// `None` if there is nothing to say about the file.
pub(super) fn describe(plan: &Plan, surroundings: &Surroundings) -> Option<String> {
    let show = |words: &[String]| shown::line(&shown::words(words, surroundings));
    let title = plan.source.client.dialect().title;
    let mut lines = vec![format!("{title}: {}", plan.source.path.display())];
    for step in &plan.steps {
        let name = match &step.project {
            Some(project) => format!("{} (in {project})", step.name),
            None => step.name.clone(),
        };
        match &step.action {
            Action::Nothing => {}
            Action::Leave(why) => lines.push(format!("  {name}: left as it is: {why}")),
            Action::Change(edit, outcome) => lines.extend([
                format!("  {name}: {}", explain(*outcome)),
                format!("    - {}", show(&step.words)),
                format!("    + {}", show(&edit.result(&step.words))),
            ]),
        }
    }
    let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
    (lines.len() > 1).then(|| lines.join("\n") + "\n")
}

fn explain(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Shared => "shared",
        Outcome::HoldsState => "private, since it holds a conversation's state",
        Outcome::Unknown => "private, since it is not known; --share NAME shares it",
        Outcome::Moved => "mcpool has moved",
        Outcome::Restored => "restored",
    }
}
