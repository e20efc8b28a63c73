//! Every way of saving a script, on a lone node.

use std::{fs, io::Write, os::unix::fs::symlink, time::Duration};

use super::{saying, shell};
use crate::support::{Host, Project, Ran, eventually};

const BY_MODULE: &str = "import \"_lib/word\" as word;\nfn GET(req) { word::it() }";

fn serving_tv(word: &str) -> (Project, Host) {
    let project = Project::new().script("tv/index.rhai", &saying(word));
    (project.clone(), project.serve())
}

#[test]
fn scripts_come_change_and_go() {
    let project = Project::new();
    let host = project.serve();
    for word in ["one", "two"] {
        project.script("hello.rhai", &saying(word)).script("tv/deep/er.rhai", &saying(word));
        host.comes_to_say("/hello", word);
        host.comes_to_say("/tv/deep/er", word);
    }
    shell(&project, "mv scripts/tv/deep scripts/tv/shallow");
    host.comes_to_say("/tv/shallow/er", "two");
    assert_eq!(host.says("/tv/deep/er"), "404");
    shell(&project, "rm -r scripts/tv scripts/hello.rhai");
    host.comes_to_say("/hello", "404");
    host.comes_to_say("/tv/shallow/er", "404");
}

#[test]
fn an_editor_saves_by_rename_and_leaves_litter() {
    let (project, host) = serving_tv("start");
    for word in ["one", "two", "three"] {
        for litter in [".index.rhai.swp", "index.rhai~", "#index.rhai#", ".#index.rhai", "index.rhai.orig", "4913"] {
            project.script(&format!("tv/{litter}"), "not { a script");
        }
        project.script("tv/index.rhai.tmp", &saying(word));
        fs::rename(project.path("scripts/tv/index.rhai.tmp"), project.path("scripts/tv/index.rhai")).unwrap();
        host.comes_to_say("/tv", word);
    }
    assert_eq!(host.detail("tv")["endpoints"].as_array().unwrap().len(), 1);
}

#[test]
fn a_file_that_is_written_slowly_is_served_once_whole() {
    let (project, host) = serving_tv("old");
    let mut file = fs::File::create(project.path("scripts/tv/index.rhai")).unwrap();
    host.wait_for_log("no handler");
    assert_eq!(host.says("/tv"), "old");
    file.write_all(b"fn GET(req) {\n  \"new\"").unwrap();
    host.wait_for_log("tv/index.rhai:2");
    assert_eq!(host.says("/tv"), "old");
    file.write_all(b" }").unwrap();
    host.comes_to_say("/tv", "new");
}

#[test]
fn a_change_to_a_module_reaches_open_connections() {
    let project = Project::new().script("tv.rhai", BY_MODULE).script("_lib/word.rhai", "fn it() { \"old\" }");
    let host = project.serve();
    let mut connection = std::net::TcpStream::connect(host.address()).unwrap();
    let mut ask = || {
        connection.write_all(b"GET /tv HTTP/1.1\r\nhost: weft\r\n\r\n").unwrap();
        let mut answer = Vec::new();
        while !answer.ends_with(b"\"old\"") && !answer.ends_with(b"\"new\"") {
            let mut byte = [0];
            std::io::Read::read_exact(&mut connection, &mut byte).unwrap();
            answer.extend(byte);
        }
        answer.ends_with(b"\"new\"")
    };
    assert!(!ask());
    project.script("_lib/word.rhai", "fn it() { \"new\" }");
    eventually("the open connection has the change", ask);
}

#[test]
fn one_edit_is_one_reload_and_identical_content_is_none() {
    let project = Project::new().script("tv/index.rhai", &saying("old")).script("other.rhai", &saying("other"));
    let host = project.serve_with(&["--log", "debug"]);
    project.script("tv/next.tmp", &saying("new"));
    shell(&project, "mv scripts/tv/next.tmp scripts/tv/index.rhai");
    host.comes_to_say("/tv", "new");

    project.script("tv/next.tmp", &format!("\u{feff}{}", saying("new").replace('\n', "\r\n")));
    shell(&project, "mv scripts/tv/next.tmp scripts/tv/index.rhai; touch scripts/other.rhai");
    project.script("tv/index.test.rhai", "fn test_nothing() {}").script("_lib/unused.rhai", "fn it() { 1 }");
    host.settle();
    let checks =
        |app: &str| host.log().lines().filter(|it| it.contains("checking release") && it.ends_with(app)).count();
    assert_eq!((checks(" of tv"), checks(" of other")), (2, 1));

    // The slow poll may come in between, but a reading that woke the next would come every few milliseconds.
    let readings = || host.log().matches("reading the folder").count();
    eventually("the watcher is idle", || {
        let before = readings();
        std::thread::sleep(Duration::from_millis(500));
        readings() == before
    });
}

#[test]
fn a_kubernetes_volume_is_swapped_twice() {
    let project = Project::new();
    let swap = |word: &str| {
        project.script(&format!("..{word}/tv/index.rhai"), &saying(word));
        symlink(format!("..{word}"), project.path("scripts/..data_tmp")).unwrap();
        fs::rename(project.path("scripts/..data_tmp"), project.path("scripts/..data")).unwrap();
    };
    swap("one");
    symlink("..data/tv", project.path("scripts/tv")).unwrap();
    let host = project.serve();
    for (old, new) in [("one", "two"), ("two", "three")] {
        assert_eq!(host.says("/tv"), old);
        swap(new);
        fs::remove_dir_all(project.path(format!("scripts/..{old}"))).unwrap();
        host.comes_to_say("/tv", new);
    }
    assert_eq!(host.says("/..data/tv"), "404");
    assert_eq!(host.status()["apps"].as_array().unwrap().len(), 1);
}

#[test]
fn the_folder_itself_may_be_a_link_that_is_swapped() {
    let project = Project::new().write("a/tv.rhai", saying("a")).write("a/gone.rhai", saying("a"));
    project.write("b/tv.rhai", saying("b"));
    symlink("a", project.path("scripts")).unwrap();
    let host = project.serve();
    symlink("b", project.path("next")).unwrap();
    fs::rename(project.path("next"), project.path("scripts")).unwrap();
    host.comes_to_say("/tv", "b");
    host.comes_to_say("/gone", "404");
}

#[test]
fn trees_arrive_by_copy_and_by_checkout_whatever_their_times() {
    let (project, host) = serving_tv("one");
    project.write("next/tv/index.rhai", saying("two"));
    shell(&project, "touch -r scripts/tv/index.rhai next/tv/index.rhai; cp -a next/. scripts/");
    host.comes_to_say("/tv", "two");

    let commit = "git add -A; git -c user.name=t -c user.email=t@example.com -c commit.gpgsign=false commit -qm x";
    shell(&project, &format!("cd scripts; git init -q; {commit}; git tag old"));
    project.script("tv/index.rhai", &saying("six")).script("tv/new/page.rhai", &saying("page"));
    shell(&project, &format!("cd scripts; {commit}"));
    host.comes_to_say("/tv/new/page", "page");
    shell(&project, "cd scripts; git checkout -q old");
    host.comes_to_say("/tv", "two");
    host.comes_to_say("/tv/new/page", "404");
}

#[test]
fn five_thousand_files_arrive_at_once() {
    let (project, host) = serving_tv("tv");
    for number in 0..5000 {
        project.script(&format!("app{}/page{number}.rhai", number % 20), &saying(&format!("p{number}")));
    }
    for app in 0..20 {
        host.comes_to_say(&format!("/app{app}/page{}", 4980 + app), &format!("p{}", 4980 + app));
        let endpoints = || host.detail(&format!("app{app}"))["endpoints"].as_array().unwrap().len();
        eventually("it serves all of the app", || endpoints() == 250);
    }
}

#[test]
fn a_folder_that_vanishes_removes_nothing_and_is_watched_when_it_is_back() {
    let (project, host) = serving_tv("old");
    shell(&project, "mv scripts gone; rm -r gone");
    host.wait_for_log("cannot read the scripts folder");
    assert_eq!(host.says("/tv"), "old");
    host.stop();

    // As a volume that has not been mounted looks.
    shell(&project, "mkdir scripts");
    let host = project.serve();
    assert_eq!(host.says("/tv"), "old");
    for word in ["new", "newer"] {
        shell(&project, "mv scripts gone; rm -r gone");
        project.script("tv/index.rhai", &saying(word));
        host.comes_to_say("/tv", word);
    }
}

#[test]
fn apps_that_went_first_come_back_when_the_whole_folder_turns_out_to_be_deleted() {
    let (project, host) = serving_tv("tv");
    project.script("held.rhai", &saying("folder")).script("last.rhai", &saying("last"));
    host.comes_to_say("/held", "folder");
    host.comes_to_say("/last", "last");
    host.deploy("held", "upload", &[]).succeeded();
    shell(&project, "rm -r scripts/held.rhai scripts/tv");
    host.comes_to_say("/tv", "404");
    shell(&project, "rm -r scripts");
    host.comes_to_say("/tv", "tv");
    host.stop();
    let host = project.serve();
    assert_eq!(["/tv", "/held", "/last"].map(|path| host.says(path)), ["tv", "upload", "last"]);
}

#[test]
fn saves_still_go_live_once_the_state_folder_has_been_deleted() {
    let (project, host) = serving_tv("old");
    shell(&project, "rm -r .weft");
    project.script("phone.rhai", &saying("phone"));
    host.comes_to_say("/phone", "phone");
    assert_eq!(host.says("/tv"), "old");
    project.script("tv/index.rhai", &saying("new"));
    host.comes_to_say("/tv", "new");
    host.stop();
    let host = project.serve();
    assert_eq!([host.says("/tv"), host.says("/phone")], ["new", "phone"]);
}

#[test]
fn a_broken_app_stays_whole_as_it_was_while_others_change() {
    let (project, host) = serving_tv("old");
    project.script("tv/broken.rhai", "fn GET(req) {\n    nope\n}");
    host.wait_for_log("tv/broken.rhai:2");
    project.script("tv/index.rhai", &saying("new")).script("phone.rhai", &saying("phone"));
    host.comes_to_say("/phone", "phone");
    assert_eq!(host.says("/tv"), "old");
    let status = host.weft(&["status"]).succeeded().stdout;
    assert!(status.contains("tv/broken.rhai:2") && status.contains("nope"), "{status}");

    drop(host);
    let host = project.serve();
    assert_eq!(host.says("/tv"), "old");
    project.script("tv/broken.rhai", &saying("mended"));
    host.comes_to_say("/tv", "new");
}

#[test]
fn a_file_that_never_rests_holds_up_no_other_app() {
    let (project, host) = serving_tv("old");
    project.script("tv/index.rhai", &saying("new"));
    let mut count = 0..;
    eventually("the other app changes", || {
        project.script("busy.rhai", &saying(&count.next().unwrap().to_string()));
        host.says("/tv") == "new"
    });
}

#[test]
fn what_cannot_be_read_or_is_too_large_is_named() {
    let project = Project::new().write("scripts/latin.rhai", b"fn GET(req) {\n\"caf\xe9\" }");
    project.script("long.rhai", &format!("{}//{}", saying("long"), "x".repeat(256 << 10)));
    project.script("{id}/index.rhai", &saying("id")).config("[limits]\nmax_release = \"1KiB\"");
    project.script("wide.rhai", &format!("{}//{}", saying("wide"), "x".repeat(2000)));
    let causes = ["latin.rhai:2", "not UTF-8", "256 KiB", "cannot be a parameter", "`max_release` is 1024"];
    project.run(&["check"]).failed_with(&causes);
    let host = project.serve();
    causes.iter().for_each(|cause| host.wait_for_log(cause));
    assert_eq!(host.status()["apps"], serde_json::json!([]));
}

#[test]
fn links_are_followed_and_loops_and_pipes_are_passed_over() {
    let project = Project::new().write("elsewhere/page.rhai", saying("one")).script("tv/index.rhai", &saying("tv"));
    shell(&project, "cd scripts/tv; ln -s ../../elsewhere/page.rhai; ln -s .. up; ln -s ../.. top; ln -s self self");
    shell(&project, "cd scripts/tv; ln -s nowhere dangling.rhai; mkfifo pipe.rhai");
    let host = project.serve();
    assert_eq!(host.detail("tv")["endpoints"].as_array().unwrap().len(), 2);
    project.write("elsewhere/page.rhai", saying("two"));
    host.comes_to_say("/tv/page", "two");
}

#[test]
fn local_commands_find_a_lone_node_through_its_state_folder() {
    let project = Project::new().script("tv.rhai", &saying("tv"));
    let host = Host::start(&project, project.command(&["serve"]).env_remove("WEFT_ADMIN_TOKEN"));
    let status = Ran::from(project.command(&["status"]).env_remove("WEFT_ADMIN_TOKEN")).succeeded();
    assert!(status.stdout.contains(&host.release("/tv")));
    let mode = std::os::unix::fs::MetadataExt::mode(&project.path(".weft/admin-token").metadata().unwrap());
    assert_eq!(mode & 0o077, 0);

    let mut elsewhere = Project::new().command(&["status", "--host", &host.admin_url]);
    Ran::from(elsewhere.current_dir(project.path("scripts")).env_remove("WEFT_ADMIN_TOKEN")).failed_with(&["--token"]);
    let second = project.run(&super::ON_FREE_PORTS);
    second.failed_with(&["another node is using it"]);
}
