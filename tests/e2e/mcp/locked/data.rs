//! Tests of the data that a locked server writes in its installation directory.

use serde_json::json;

use super::{
    HARNESSES, SERVER, create_project, list_installations, locate_data_file, publish_version,
    run_server,
};

#[test]
fn data_beside_a_servers_code_survives_updates_repairs_and_garbage_collection() {
    let env = create_project(SERVER);
    env.run("apply --yes").assert_success();
    let get_path = |name: &str| locate_data_file(&env, "", name);
    let [notes, cache, download] = [".data/notes", ".cache/index", "download"].map(get_path);
    env.write(&notes, "notes").write(&cache, "old").write(&download, "old").chmod(&download, 0o755);
    let link = get_path("link");
    std::os::unix::fs::symlink(".data", &link).unwrap();
    publish_version(&env, "1.1.0", json!({}));
    for (commands, expected) in [
        (&["update --yes", "gc"][..], "1.1.0 --stdio"),
        (&["undo --yes", "gc"], "1.0.0 --stdio"),
        (&["mcp remove kit --yes", "gc", "undo --yes"], "1.0.0 --stdio"),
    ] {
        commands.iter().for_each(|command| _ = env.run(command).assert_success());
        assert_eq!(run_server(&env), expected);
        assert_eq!(env.read(&format!("{link}/notes")), "notes", "{commands:?}");
    }
    assert!(!env.exists(&download) && !env.exists(&cache));

    let program = get_path("../.bin/kit").replace("kit/../", "");
    env.write(&program, "corrupt");
    assert_eq!(env.read(&get_path(".data/notes")), "notes");
    env.delete("../cache");
    assert_eq!(env.read(&get_path(".data/notes")), "notes");

    env.run("mcp remove kit --yes").assert_success();
    env.run("gc").assert_success();
    assert!(!env.exists(&program) && env.exists(&notes));
}

#[test]
fn projects_share_an_installation_but_not_their_data() {
    let env = create_project(SERVER);
    env.write("../other/providerctl.toml", env.read("providerctl.toml"));
    env.run("apply --yes").assert_success();
    env.run("-C ../other apply --yes").assert_success();
    let notes = locate_data_file(&env, "-C ../other", "notes");
    env.write(&notes, "notes");
    assert!(!env.exists(&locate_data_file(&env, "", "notes")));
    assert_eq!(list_installations(&env).len(), 1);

    env.delete("../other").run("gc").assert_success();
    assert_eq!(env.read(&notes), "notes");
    env.delete(&notes).run("gc").assert_success();
    assert_eq!(env.list_state_dirs().len(), 1);
}

#[test]
fn data_that_an_earlier_version_left_in_the_cache_reaches_only_existing_projects() {
    let env = create_project(SERVER);
    env.run("apply --yes").assert_success();
    env.write(&format!("{}/files/node_modules/kit/notes", list_installations(&env)[0]), "notes");
    assert_eq!(env.read(&locate_data_file(&env, "", "notes")), "notes");

    env.write("../new/providerctl.toml", env.read("providerctl.toml"));
    env.run("-C ../new apply --yes").assert_success();
    assert!(!env.exists(&locate_data_file(&env, "-C ../new", "notes")));
}

#[test]
fn data_in_the_cache_survives_an_update_and_gc_before_the_first_start() {
    let env = create_project(SERVER);
    env.run("apply --yes").assert_success();
    let cached_notes = format!("{}/files/node_modules/kit/notes", list_installations(&env)[0]);
    env.write(&cached_notes, "notes");
    publish_version(&env, "1.1.0", json!({}));
    env.run("update --yes").assert_success();
    env.run("gc").assert_success().assert_contains("it has a server's data");
    assert!(env.exists(&cached_notes));
    assert_eq!(env.read(&locate_data_file(&env, "", "notes")), "notes");

    env.delete(&cached_notes).run("gc").assert_success();
    assert_eq!(list_installations(&env).len(), 1);
}

#[test]
fn a_moved_project_keeps_the_data_of_its_servers() {
    let env = create_project("");
    let script = "echo run >> \"$HOME/log\"; cat \"$HOME/log\"";
    let confined_server = format!(
        "[mcp.log]\ncommand = 'sh'\nargs = ['-c', '{script}']\nlazy = false\npermissions = ['shell.execute']\n"
    );
    env.write("../old/providerctl.toml", format!("{HARNESSES}{SERVER}{confined_server}"));
    env.run("-C ../old apply --yes").assert_success();
    env.write(&locate_data_file(&env, "-C ../old", "notes"), "notes");
    env.run("-C ../old mcp run log").assert_success();
    for (source, destination, expected_count) in [("../old", "../new", 2), ("../new", "../old", 3)]
    {
        std::fs::rename(env.get_path(source), env.get_path(destination)).unwrap();
        let args = format!("-C {destination}");
        env.run(&format!("{args} apply --yes")).assert_success();
        assert_eq!(env.read(&locate_data_file(&env, &args, "notes")), "notes");
        env.run("gc").assert_success();
        let output = env.run(&format!("{args} mcp run log")).assert_success();
        assert_eq!(output.stdout.lines().count(), expected_count);
    }
}

#[test]
fn a_project_that_was_created_with_a_deleted_one_does_not_get_its_data() {
    let env = create_project("");
    ["../first", "../second"]
        .iter()
        .for_each(|path| std::fs::create_dir(env.get_path(path)).unwrap());
    for path in ["../first", "../second"] {
        env.write(&format!("{path}/providerctl.toml"), format!("{HARNESSES}{SERVER}"));
        env.run(&format!("-C {path} apply --yes")).assert_success();
    }
    env.write(&locate_data_file(&env, "-C ../first", "notes"), "notes").delete("../first");
    assert!(!env.exists(&locate_data_file(&env, "-C ../second", "notes")));
}

#[test]
fn an_installed_data_file_that_a_server_rewrites_is_private_and_kept() {
    let env = create_project(SERVER);
    env.write("../other/providerctl.toml", env.read("providerctl.toml"));
    let [database, other_database] = ["-C .", "-C ../other"].map(|args| {
        env.run(&format!("{args} apply --yes")).assert_success();
        locate_data_file(&env, args, "db.json")
    });
    env.write(&database, "notes");
    assert_eq!(env.read(&other_database), "1.0.0\n");
    assert_eq!(env.read(&locate_data_file(&env, "", "db.json")), "notes");

    publish_version(&env, "1.1.0", json!({}));
    for (args, expected) in [("-C .", "notes"), ("-C ../other", "1.1.0\n")] {
        env.run(&format!("{args} update --yes")).assert_success();
        assert_eq!(env.read(&locate_data_file(&env, args, "db.json")), expected);
    }
}
