//! Model-based test that checks invariants over random sequences of commands and edits.

use fastrand::Rng;
use providerctl_tests::{Node, Tree, format_skill, test_env};
use serde_json::{Value, json};

use crate::scenario::Scenario;

const PACKAGES: [&str; 3] = ["red", "green", "blue"];
const BASE_PACKAGE: &str = "gray";
const PERSONAL_PACKAGE: &str = "pink";
const BRANCHES: [&str; 2] = ["main", "other"];
const RESOLUTIONS: [&str; 3] = ["fail", "keep", "overwrite"];

const STEP_COUNT: usize = 50;

struct Model {
    scenario: Scenario,
    rng: Rng,
    /// The number of generated texts.
    text_count: usize,
    /// The tree before each generation that can be undone exactly.
    undo_stack: Vec<Tree>,
    /// `true` once a state file has been corrupted, after which a command may fail.
    is_corrupt: bool,
}

impl Model {
    fn generate_text(&mut self, prefix: &str) -> String {
        self.text_count += 1;
        format!("{prefix}-{}-end", self.text_count)
    }

    fn publish_package(&mut self, name: &str) {
        let version = self.generate_text("version");
        let format_path = |rest: &str| format!("../{name}/{rest}");
        self.scenario.write(&format_path("x"), "").delete(&format_path(""));
        self.scenario
            .write(&format_path(&format!("skills/{name}/SKILL.md")), format_skill(name, &version));
        let optional_files = [
            (format!("skills/{name}/deep/extra.md"), version.clone()),
            (format!("commands/{name}-go.md"), version.clone()),
            (format!("instructions/{name}.md"), version.clone()),
            (".mcp.json".to_owned(), format!(r#"{{"{name}": {{"command": "{version}"}}}}"#)),
            (
                "hooks/hooks.json".to_owned(),
                format!(
                    r#"{{"hooks": {{"Stop": [{{"hooks": [{{"type": "command", "command": "{version}"}}]}}]}}}}"#
                ),
            ),
        ];
        for (file, text) in optional_files {
            if self.rng.usize(..3) > 0 {
                self.scenario.write(&format_path(&file), text);
            }
        }
    }

    /// Writes user text over a version marker, or to a path that package `name` may install.
    fn edit_as_user(&mut self, name: &str) {
        let (text, tree) = (self.generate_text("users"), self.scenario.snapshot_tree());
        let installed_files = list_installed_files(&tree);
        let servers_path = self.scenario.claude_mcp_path();
        match self.rng.usize(..6) {
            0 if !installed_files.is_empty() => {
                let path = *self.rng.choice(&installed_files).unwrap();
                let edited_text =
                    self.scenario.read(path).replacen("version-", &format!("{text} "), 1);
                self.scenario.write(path, edited_text);
            }
            1 => {
                let mut config = self.read_json_or_null(&servers_path);
                config["mcpServers"][self.rng.choice([name, "own"]).unwrap()] =
                    json!({ "command": text });
                self.scenario.write(&servers_path, format!("{config:#}"));
            }
            2 | 3 => self.edit_hook(&text),
            _ => {
                let file = self.rng.choice(["SKILL.md", "deep/extra.md", "own.md"]).unwrap();
                let path = self.scenario.get_scoped_path(&format!(".claude/skills/{name}/{file}"));
                self.scenario.write(&path, text);
            }
        }
        // An exact undo is guaranteed only for content that the user has not changed since.
        self.undo_stack.clear();
    }

    /// Adds a field with `text` to a handler, a handler to a matcher group, or a group to the list.
    fn edit_hook(&mut self, text: &str) {
        let file = self.rng.choice([".claude/settings.json", ".codex/hooks.json"]).unwrap();
        let path = self.scenario.get_scoped_path(file);
        let mut config = self.read_json_or_null(&path);
        let mut groups = config["hooks"]["Stop"].as_array().cloned().unwrap_or_default();
        let handler = json!({"type": "command", "command": text});
        match groups.get_mut(self.rng.usize(..3)).map(|group| &mut group["hooks"]) {
            Some(handlers) if self.rng.bool() => handlers[0]["statusMessage"] = text.into(),
            Some(handlers) => handlers.as_array_mut().unwrap().push(handler),
            None => groups.push(json!({"hooks": [handler]})),
        }
        config["hooks"]["Stop"] = groups.into();
        self.scenario.write(&path, format!("{config:#}"));
    }

    fn read_json_or_null(&self, path: &str) -> Value {
        if self.scenario.exists(path) { self.scenario.read_json(path) } else { Value::Null }
    }

    /// Commits the project with its outputs, and checks out another branch.
    fn switch_branch(&mut self) {
        let branch = self.rng.choice(BRANCHES).unwrap();
        println!("checkout {branch}");
        self.commit_project();
        self.scenario.run_git("", &format!("checkout -q {branch}"));
        self.undo_stack.clear();
    }

    fn commit_project(&self) {
        self.scenario.run_git("", "add -A");
        self.scenario.run_git("", "commit -q --allow-empty -m step");
    }

    /// Flips one bit of a file in the state directory.
    fn corrupt_state(&mut self) {
        let state = Tree::snapshot(&self.scenario.get_path("../state"));
        let files: Vec<_> = (state.0.into_iter())
            .filter_map(|(path, node)| match node {
                Node::File(_, bytes) if !bytes.is_empty() && !path.ends_with(".json") => {
                    Some((path, bytes))
                }
                _ => None,
            })
            .collect();
        let Some((path, mut bytes)) = self.rng.choice(files) else { return };
        let index = self.rng.usize(..bytes.len());
        println!("corrupt byte {index} of {path}");
        bytes[index] ^= 1 << self.rng.u8(..8);
        self.scenario.write(&format!("../state/{path}"), bytes);
        self.is_corrupt = true;
    }

    /// Runs the mutating command `args`, and checks its JSON report against the files on disk.
    /// Returns the report if the command succeeded.
    fn run_and_check_report(&self, args: &str) -> Option<Value> {
        let before = self.scenario.snapshot_tree();
        let output = self.scenario.run(&format!("{args} --yes --json"));
        let (reply, after) = (output.parse_json(), self.scenario.snapshot_tree());
        println!("{args}: exit code {:?}, generation {}", output.code, reply["generation"]);
        if reply["generation"].is_null() {
            after.assert_equals(&before);
        }
        if output.code != Some(0) {
            let is_expected =
                ["conflict", "not_found"].iter().any(|kind| reply["error"]["kind"] == *kind)
                    || (self.is_corrupt && output.stdout.contains("corrupt"));
            assert!(is_expected, "{reply}");
            return None;
        }
        let list_conflicts = || list_items(&reply["conflicts"]);
        let overwritten_paths =
            list_conflicts().filter(|conflict| conflict["resolution"] == "overwrite");
        let overwritten_paths: Vec<_> =
            overwritten_paths.map(|conflict| &conflict["path"]).collect();
        let changes = list_items(&reply["packages"]).flat_map(|pkg| list_items(&pkg["changes"]));
        let changed_paths: Vec<_> =
            changes.flat_map(|change| list_items(&change["paths"])).collect();
        let is_covered = |path: &str, reported: &[&Value]| {
            let reported_paths =
                reported.iter().map(|item| self.scenario.get_path("").join(item.as_str().unwrap()));
            reported_paths
                .into_iter()
                .any(|prefix| self.scenario.get_path(path).starts_with(prefix))
        };
        for path in after.diff_paths(&before) {
            let is_file = |tree: &Tree| matches!(tree.0.get(&path), Some(Node::File(..)));
            let is_host_file = path.contains("providerctl.") && reply["documents"] != json!([]);
            let is_reported = is_host_file
                || is_covered(&path, &changed_paths)
                || is_covered(&path, &overwritten_paths);
            assert!(is_reported || !(is_file(&before) || is_file(&after)), "{path}: {reply}");
        }
        let remaining_texts = list_user_texts(&after);
        for lost_text in
            list_user_texts(&before).iter().filter(|text| !remaining_texts.contains(text))
        {
            assert!(is_covered(lost_text.0, &overwritten_paths), "{lost_text:?} is lost: {reply}");
        }
        Some(reply)
    }

    /// Runs `args` with a random `--on-conflict`, and checks that undo and redo are exact.
    fn run_command(&mut self, args: &str) {
        let (before, resolution) =
            (self.scenario.snapshot_tree(), self.rng.choice(RESOLUTIONS).unwrap());
        let Some(reply) = self.run_and_check_report(&format!("{args} --on-conflict {resolution}"))
        else {
            return;
        };
        let Some(generation) = reply["generation"].as_u64() else { return };
        let (after, is_undo) = (self.scenario.snapshot_tree(), args.starts_with("undo"));
        if !is_undo && resolution == "overwrite" {
            self.scenario.run("status --check").assert_success();
        } else if !is_undo {
            assert_eq!(list_user_texts(&after), list_user_texts(&before));
        }
        if resolution == "overwrite" || list_user_texts(&after) != list_user_texts(&before) {
            for (number, expected) in [(generation, &before), (generation + 1, &after)] {
                if self.run_and_check_report(&format!("undo {number}")).is_none() {
                    assert!(self.is_corrupt, "generation {number} cannot be undone");
                    return self.undo_stack.clear();
                }
                self.scenario.snapshot_tree().assert_equals(expected);
            }
        }
        if is_undo { self.undo_stack.clear() } else { self.undo_stack.push(before) }
    }

    fn undo_latest_generation(&mut self) {
        let Some(expected) = self.undo_stack.pop() else { return };
        if self.run_and_check_report("undo").is_some() {
            self.scenario.snapshot_tree().assert_equals(&expected);
        } else {
            assert!(self.is_corrupt, "the latest generation cannot be undone");
            self.undo_stack.clear();
        }
    }

    fn undo_random_generation(&mut self) {
        let log = self.scenario.run("log --json").assert_success().parse_json();
        let generations: Vec<_> = list_items(&log["generations"]).collect();
        if let Some(generation) = self.rng.choice(generations) {
            self.run_command(&format!("undo {}", generation["number"]));
        }
    }

    fn run_step(&mut self, may_corrupt: bool) {
        let name = self.rng.choice(PACKAGES).unwrap();
        match self.rng.usize(..16) {
            0..3 => self.run_command(&format!("add ../{name} --allow mcp.start,shell.execute")),
            3..5 => {
                self.publish_package(name);
                self.run_command("apply");
            }
            5 => self.run_command(&format!("remove {name}")),
            6..9 => self.edit_as_user(name),
            9..11 => (0..=self.rng.usize(..3)).for_each(|_| self.undo_latest_generation()),
            11 if !self.scenario.is_global => self.switch_branch(),
            12 if may_corrupt => self.corrupt_state(),
            _ => self.undo_random_generation(),
        }
    }

    /// Changes a base, the personal layer, `disabled` or a patch.
    fn run_layer_step(&mut self) {
        let name =
            self.rng.choice([PACKAGES[0], PACKAGES[1], BASE_PACKAGE, PERSONAL_PACKAGE]).unwrap();
        let verb = self.rng.choice(["disable", "enable"]).unwrap();
        match self.rng.usize(..7) {
            0 => self.run_local_command(&format!(
                "add ../{PERSONAL_PACKAGE} --allow mcp.start,shell.execute"
            )),
            1 => self.run_local_command(&format!("remove {PERSONAL_PACKAGE}")),
            2 => self.run_local_command(&format!("{verb} {name}")),
            3 => self.run_command(&format!("{verb} skill:{name}")),
            4 => {
                self.publish_package(name);
                self.run_command("update");
            }
            5 => self.patch_skill(name),
            _ => self.run_command(&format!("patch --remove {name}")),
        }
    }

    /// Runs `args` with `--local`, and checks that `git status` is unchanged.
    fn run_local_command(&mut self, args: &str) {
        let should_check_git =
            !self.scenario.is_global && self.scenario.run("status --check").code == Some(0);
        if should_check_git {
            self.commit_project();
        }
        self.run_command(&format!("{args} --local"));
        if should_check_git {
            assert_eq!(self.scenario.run_git("", "status --porcelain"), "", "{args}");
        }
    }

    /// Adds a file to the installed skill `name`, and saves it as a patch.
    fn patch_skill(&mut self, name: &str) {
        let directory = self.scenario.get_scoped_path(&format!(".agents/skills/{name}"));
        // A patch would copy the user's texts to other files.
        let tree = self.scenario.snapshot_tree();
        let has_user_text = list_user_texts(&tree)
            .iter()
            .any(|(path, _)| path.contains(&format!("skills/{name}/")));
        if has_user_text || !self.scenario.exists(&format!("{directory}/SKILL.md")) {
            return;
        }
        let text = self.generate_text("patched");
        self.scenario.write(&format!("{directory}/patched.md"), &text);
        self.undo_stack.clear();
        if self.run_and_check_report(&format!("patch skill:{name}")).is_some() {
            assert_eq!(self.scenario.read(&format!("{directory}/patched.md")), text);
        }
    }

    /// Removes every package, and checks that no unedited output remains.
    fn assert_no_orphans(&self) {
        assert!(self.run_and_check_report("remove --all --on-conflict overwrite").is_some());
        let tree = self.scenario.snapshot_tree();
        for path in list_installed_files(&tree) {
            let text = self.scenario.read(path);
            let mut config: Value =
                serde_json::from_str(&text).unwrap_or_else(|_| panic!("{path} is an orphan"));
            // A hook that was edited and then kept is user-owned.
            for group in config["hooks"]["Stop"].as_array_mut().into_iter().flatten() {
                group["hooks"]
                    .as_array_mut()
                    .unwrap()
                    .retain(|hook| hook["statusMessage"].is_null());
            }
            assert!(!config.to_string().contains("version-"), "{path} has an orphan: {text}");
        }
    }
}

/// Lists the files that have content of a package, except for patches.
fn list_installed_files(tree: &Tree) -> Vec<&str> {
    let mut paths = tree.find_files_containing("version-");
    paths.retain(|path| !path.contains("providerctl.patches"));
    paths
}

fn list_items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}

/// Lists each text that the user wrote, with the path of its file.
fn list_user_texts(tree: &Tree) -> Vec<(&String, String)> {
    let mut texts = Vec::new();
    for (path, node) in &tree.0 {
        let Node::File(_, bytes) = node else { continue };
        let content = String::from_utf8_lossy(bytes);
        let suffixes = content.split("users-").skip(1);
        texts.extend(suffixes.map(|rest| (path, rest.split("-end").next().unwrap().to_owned())));
    }
    texts.sort();
    texts
}

#[test]
fn random_operations_lose_no_user_text_and_leave_no_orphan() {
    for_each_seed(|model, seed| {
        (0..STEP_COUNT).for_each(|_| model.run_step(seed % 4 >= 2));
    });
}

#[test]
fn random_operations_on_layers_and_patches_keep_the_same_invariants() {
    for_each_seed(|model, _| {
        let base = format!(
            "[packages.{BASE_PACKAGE}]\npath = '../{BASE_PACKAGE}'\nallow = ['mcp.start', 'shell.execute']\n"
        );
        let (scenario, manifest) = (&model.scenario, model.scenario.manifest_path());
        scenario.write("../base/providerctl.toml", base);
        scenario.write(
            &manifest,
            format!("extends = [{:?}]\n{}", scenario.get_path("../base"), scenario.read(&manifest)),
        );
        model.undo_stack.clear();
        [BASE_PACKAGE, PERSONAL_PACKAGE].iter().for_each(|name| model.publish_package(name));
        model.run_command("apply");
        for _ in 0..STEP_COUNT / 2 {
            if model.rng.usize(..3) == 0 { model.run_step(false) } else { model.run_layer_step() }
        }
        assert!(
            model.run_and_check_report("remove --all --local --on-conflict overwrite").is_some()
        );
    });
}

/// Runs `run_steps` in a new model for each seed, and then checks for orphans.
///
/// `PROVIDERCTL_SEEDS` is the number of seeds, and `PROVIDERCTL_FIRST_SEED` the first of them.
fn for_each_seed(run_steps: impl Fn(&mut Model, u64)) {
    let read_variable =
        |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first_seed = read_variable("PROVIDERCTL_FIRST_SEED", 0);
    for seed in first_seed..first_seed + read_variable("PROVIDERCTL_SEEDS", 4) {
        println!("seed {seed}");
        let mut model = Model {
            scenario: Scenario::new(test_env!(), seed % 2 == 1),
            rng: Rng::with_seed(seed),
            text_count: 0,
            undo_stack: Vec::new(),
            is_corrupt: false,
        };
        model.scenario.run_init();
        model.scenario.run_git("", "init -q");
        model.commit_project();
        model.scenario.run_git("", &format!("branch {}", BRANCHES[1]));
        PACKAGES.iter().for_each(|name| model.publish_package(name));
        model.run_command("add ../red --allow mcp.start,shell.execute");
        run_steps(&mut model, seed);
        model.assert_no_orphans();
    }
}

#[test]
fn history_and_store_are_pruned_and_retained_generations_can_be_undone() {
    let env = test_env!();
    env.write("../p/lasting/SKILL.md", format_skill("lasting", "from the first generation"));
    let publish_version = |version: usize| {
        _ = env.write("../p/busy/SKILL.md", format_skill("busy", &format!("<{version}>")))
    };
    publish_version(1);
    env.run("add ../p --harness codex --yes").assert_success();
    for version in 2..=125 {
        publish_version(version);
        env.run("apply --yes").assert_success();
    }
    assert_eq!(
        env.run("log --json").assert_success().parse_json()["generations"]
            .as_array()
            .unwrap()
            .len(),
        100
    );
    let state = Tree::snapshot(&env.get_path("../state"));
    let count_files = |text| state.find_files_containing(text).len();
    assert_eq!(
        [
            count_files("\n<24>\n"),
            count_files("\n<25>\n"),
            count_files("from the first generation")
        ],
        [0, 1, 1]
    );
    env.run("undo 26 --yes --on-conflict overwrite").assert_success();
    assert!(env.read(".agents/skills/busy/SKILL.md").contains("<25>"));
}
