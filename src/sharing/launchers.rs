//! Programs that start another one, and how their command lines are laid out.

/// What a launcher's first operand is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operand {
    Package,
    Image,
    Script,
    /// A command with its arguments.
    Command,
    /// A command from the project's own environment.
    ProjectCommand,
    /// A task that the project's manifest defines.
    ProjectTask,
}

/// One way to call a launcher. Lists are words between spaces.
pub(super) struct Launcher {
    pub programs: &'static str,
    /// The words that must come before the operand.
    pub subcommand: &'static str,
    pub operand: Operand,
    /// Flags that take no value.
    pub switches: &'static str,
    /// Flags that take one.
    pub options: &'static str,
}

/// Shells, whose `-c` takes a command line.
pub(super) const SHELLS: &str = "sh bash zsh dash ash ksh fish";

/// Options that move the launcher to another folder.
pub(super) const DIRECTORY_OPTIONS: &str = "--directory --prefix --cwd --dir --chdir -C";

const NPM: (&str, &str) = (
    "-y --yes --no --no-install -q --quiet -s --silent --offline --prefer-offline \
     --prefer-online --ignore-scripts --bun --no-fund --no-audit --no-update-notifier",
    "-p --package --registry --cache --userconfig --loglevel --node-options --prefix --cwd \
     --dir -C",
);
const UV: (&str, &str) = (
    "-q --quiet -v --verbose -n --no-cache --isolated --offline --refresh --native-tls -U \
     --upgrade --frozen --locked --no-sync --no-project --no-dev --active --script -s \
     --no-progress --no-config --all-extras --system-certs --managed-python",
    "--from --spec --with -w --with-editable --with-requirements --python -p --index -i \
     --index-url --default-index --extra-index-url --env-file --directory --project --extra \
     --group --package --prerelease --cache-dir --pip-args --refresh-package -C \
     --exclude-newer --python-preference",
);
const DOCKER: (&str, &str) = (
    "-i -t --interactive --tty --rm --init --privileged --read-only -q --quiet -P \
     --sig-proxy --no-healthcheck",
    "-e --env --env-file -v --volume --mount --name --network --net -p --publish -u --user -w \
     --workdir --entrypoint --platform --pull -l --label --add-host --cap-add --cap-drop \
     --security-opt -m --memory --cpus --tmpfs --shm-size --context -H --host --hostname --dns \
     --userns --log-driver --log-opt --pids-limit --ulimit --gpus --device --group-add",
);
const NODE: (&str, &str) = (
    "--no-warnings --no-deprecation --enable-source-maps --experimental-strip-types --inspect \
     --watch -A --allow-all --allow-net --allow-read --allow-write --allow-env --allow-run -q",
    "-r --require --import --loader --env-file --config --tsconfig --cwd",
);
const PYTHON: (&str, &str) = ("-u -B -E -I -O -P -s -S -q", "-W -X");
const JAVA: (&str, &str) = ("-jar", "");
const ENV: (&str, &str) = ("-i - --ignore-environment", "-u --unset -C --chdir");
const SHELL: (&str, &str) = ("-l --login -i -e -u -x --norc --noprofile", "-o");
const NO_FLAGS: (&str, &str) = ("", "");

const fn launcher(
    programs: &'static str,
    subcommand: &'static str,
    operand: Operand,
    (switches, options): (&'static str, &'static str),
) -> Launcher {
    Launcher {
        programs,
        subcommand,
        operand,
        switches,
        options,
    }
}

/// The first row that fits applies.
pub(super) const LAUNCHERS: &[Launcher] = &[
    launcher("npx bunx pnpx", "", Operand::Package, NPM),
    launcher("pnpm yarn", "dlx", Operand::Package, NPM),
    launcher("npm", "exec", Operand::Package, NPM),
    launcher("npm bun", "x", Operand::Package, NPM),
    launcher("pnpm yarn", "exec", Operand::ProjectCommand, NPM),
    launcher("npm pnpm yarn", "", Operand::ProjectTask, NPM),
    launcher("cargo go dotnet", "run", Operand::ProjectTask, NO_FLAGS),
    launcher("docker podman", "compose", Operand::ProjectTask, DOCKER),
    launcher("uvx", "", Operand::Package, UV),
    launcher("uv", "tool run", Operand::Package, UV),
    launcher("pipx", "run", Operand::Package, UV),
    launcher("uv poetry pdm pipenv", "run", Operand::ProjectCommand, UV),
    launcher("docker podman nerdctl", "run", Operand::Image, DOCKER),
    launcher("docker podman", "container run", Operand::Image, DOCKER),
    launcher("bun deno", "run", Operand::Script, NODE),
    launcher(
        "node nodejs bun deno tsx ts-node",
        "",
        Operand::Script,
        NODE,
    ),
    launcher("mcp fastmcp", "run", Operand::Script, NO_FLAGS),
    launcher("python pypy", "", Operand::Script, PYTHON),
    launcher("java", "", Operand::Script, JAVA),
    launcher("ruby perl php dotnet", "", Operand::Script, NO_FLAGS),
    launcher(SHELLS, "", Operand::Script, SHELL),
    launcher("env exec nohup", "", Operand::Command, ENV),
];

/// Whether `word` is in a list of words.
pub(super) fn among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|item| item == word)
}
