//! Headless Chromium, driven through chromedriver's WebDriver protocol. Both are found on `PATH`.

use std::{
    io::{BufRead, BufReader},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Request, eventually, wait_for};

const INSTALL: &str = "install Chromium and its driver, as with `apt-get install chromium chromium-driver`";
/// The key under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// With WebDriver's code points.
#[derive(Clone, Copy)]
pub enum Key {
    Tab = 0xe004,
    Enter = 0xe007,
    Escape = 0xe00c,
}

pub struct Browser {
    driver: Child,
    session: String,
    profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let mut driver = Command::new(on_path(&["chromedriver"]));
        driver
            .arg("--port=0")
            .env("TMPDIR", profile.path())
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut browser = Self { driver: driver.spawn().unwrap(), session: String::new(), profile };
        let mut lines = BufReader::new(browser.driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', ""))).unwrap();
        std::thread::spawn(move || lines.count());

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,900";
        let mut args: Vec<String> = flags.split(' ').map(str::to_owned).collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*".into());
        args.push(format!("--user-data-dir={}", browser.profile.path().join("profile").display()));
        // Chromium refuses to run its sandbox as root.
        if browser.profile.path().metadata().unwrap().uid() == 0 {
            args.push("--no-sandbox".into());
        }
        let options = json!({ "binary": on_path(&["chromium", "chromium-browser", "google-chrome"]), "args": args });
        let wanted = json!({ "acceptInsecureCerts": true, "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" } });
        browser.session = format!("http://127.0.0.1:{port}/session");
        let started = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url })).unwrap();
    }

    /// Runs the body of a function in the page.
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({ "script": script, "args": [] })).unwrap()
    }

    /// The text of all that the selector matches.
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.run(&format!("return {all}.map((node) => node.textContent).join('\\n')")).as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, text: &str) {
        eventually(&format!("`{selector}` shows `{text}`"), || self.text(selector).contains(text));
    }

    /// Waits until the text of all that the selector matches is exactly this.
    #[track_caller]
    pub fn wait_for_exactly(&self, selector: &str, text: &str) {
        eventually(&format!("`{selector}` shows just `{text}`"), || self.text(selector) == text);
    }

    #[track_caller]
    pub fn wait_until_gone(&self, selector: &str) {
        eventually(&format!("`{selector}` is gone"), || self.find(selector).is_err());
    }

    /// Moves the mouse there, and clicks this many times in quick succession.
    #[track_caller]
    pub fn point_at(&self, selector: &str, clicks: usize) {
        self.point_with("mouse", selector, clicks);
    }

    /// Touches it with a finger.
    #[track_caller]
    pub fn tap(&self, selector: &str) {
        self.point_with("touch", selector, 1);
    }

    #[track_caller]
    fn point_with(&self, pointer: &str, selector: &str, clicks: usize) {
        eventually(&format!("the pointer reaches `{selector}`"), || {
            let Ok(origin) = self.find(selector) else { return false };
            let mut actions = vec![json!({ "type": "pointerMove", "origin": origin, "x": 0, "y": 0 })];
            let click = ["pointerDown", "pointerUp"].map(|kind| json!({ "type": kind, "button": 0 }));
            actions.extend(std::iter::repeat_n(click, clicks).flatten());
            let parameters = json!({ "pointerType": pointer });
            self.perform(json!({ "type": "pointer", "id": pointer, "parameters": parameters, "actions": actions }))
                .is_ok()
        });
    }

    pub fn press(&self, key: Key) {
        let value = char::from_u32(key as u32);
        let actions = ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": value }));
        self.perform(json!({ "type": "key", "id": "key", "actions": actions })).unwrap();
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act_on(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.act_on(selector, "clear", json!({}));
        self.act_on(selector, "value", json!({ "text": text }));
    }

    /// The question of the dialog that is open.
    pub fn question(&self) -> String {
        let reply = || Request::new("GET", &format!("{}/alert/text", self.session)).send();
        wait_for("a dialog asks", || reply().json()["value"].as_str().map(str::to_owned))
    }

    pub fn confirm(&self) {
        eventually("a dialog asks", || self.post("/alert/accept", json!({})).is_ok());
    }

    /// What the page has logged as errors, breaches of its content security policy among them.
    pub fn errors(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({ "type": "browser" })).unwrap();
        log.as_array().unwrap().iter().map(|entry| entry["message"].to_string()).collect()
    }

    /// Tries until the element is there, since the page redraws as it likes.
    #[track_caller]
    fn act_on(&self, selector: &str, action: &str, body: Value) {
        eventually(&format!("`{selector}` takes a {action}"), || {
            let act = |found: Value| {
                self.post(&format!("/element/{}/{action}", found[ELEMENT].as_str().unwrap()), body.clone())
            };
            self.find(selector).and_then(act).is_ok()
        });
    }

    fn find(&self, selector: &str) -> Result<Value, String> {
        self.post("/element", json!({ "using": "css selector", "value": selector }))
    }

    fn perform(&self, device: Value) -> Result<Value, String> {
        self.post("/actions", json!({ "actions": [device] }))
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        let reply = Request::new("POST", &format!("{}{path}", self.session)).json(body).send();
        if reply.status == 200 { Ok(reply.json()["value"].take()) } else { Err(reply.text()) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let page = self.post("/execute/sync", json!({ "script": "return document.body.innerText", "args": [] }));
            eprintln!("--- the page ---\n{page:?}\n{:?}", self.post("/se/log", json!({ "type": "browser" })));
        }
        let _ = Request::new("DELETE", &self.session).try_send();
        let _ = Command::new("sh").args(["-c", &format!("kill -KILL -{}", self.driver.id())]).status();
        let _ = self.driver.wait();
    }
}

fn on_path(names: &[&str]) -> PathBuf {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let mut places = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    places.find(|place| place.is_file()).unwrap_or_else(|| panic!("{} is not on PATH: {INSTALL}", names[0]))
}
