//! However a pipeline is shaped, the calls that it can start at once go out as one batch.

use serde_json::{Value, json};

use crate::support::{Answer, Backend, Project};

const PIPELINES: [&str; 8] = [
    "from(0..60).flat_map(|id| videos::get(id))",
    "from(0..6).flat_map_ordered(|row| from(0..10).flat_map_ordered(|n| videos::get(row * 10 + n)))",
    "from(0..30).flat_map(|id| zip(videos::get(id), videos::get(id + 30))).flat_map(|pair| pair)",
    "from(0..60).group_by(|id| id % 3).flat_map(|group| group.flat_map(|id| videos::get(id)))",
    "from(0..60).group_by(|id| id % 20).flat_map(|group| group.flat_map(|id| videos::get(id)))",
    "from(0..60).window(7).flat_map_ordered(|window| window.flat_map(|id| videos::get(id)))",
    "from(0..60).map(|id| videos::get(id)).to_list().flat_map(|calls| all(calls)).flat_map(|found| found)",
    "let ids = from(0..30).share(2); merge(ids, ids.map(|id| id + 30)).flat_map(|id| videos::get(id))",
];

#[test]
fn sixty_calls_make_one() {
    let backend = Backend::start(|_| Answer::json((0..60).map(|id| json!({ "id": id })).collect::<Value>()));
    let call = r#"calls.get = { path = "/{id}", batch = { path = "/?ids={id}", param = "id", key = "id" } }"#;
    let project =
        Project::new().config(&format!("[services.videos]\nurl = \"{}\"\ntimeout = \"10s\"\n{call}", backend.url));
    for (index, pipeline) in PIPELINES.iter().enumerate() {
        project.script(&format!("t/{index}.rhai"), &format!("fn GET(req) {{ {pipeline}.count() }}"));
    }
    let host = project.serve();
    for (index, pipeline) in PIPELINES.iter().enumerate() {
        assert_eq!(host.get(&format!("/t/{index}")).expect(200).json(), 60, "{pipeline}");
        assert_eq!(backend.calls().len(), index + 1, "{pipeline}");
    }
}
