//! What in a fleet's status needs somebody's attention.

use std::collections::BTreeMap;

use super::model::Status;
use crate::release::{AppEvent, NodeReport};

impl Status {
    /// A line for each thing. What many nodes have in common is said once.
    pub fn needs_attention(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.store_problem.iter().map(|_| "the store is unavailable".to_owned()));
        lines.extend(self.store_warning.iter().map(|_| "etcd is full, or nearly".to_owned()));
        lines.extend(self.lost.iter().map(|node| format!("node {} is lost, last seen {}", node.name, node.last_seen)));
        lines.extend(self.breakers.keys().map(|service| format!("the breakers of {service} are forced")));

        let configs = grouped(&self.nodes, |node| vec![node.config_name().to_owned()]);
        if configs.len() > 1 {
            let each = Vec::from_iter(configs.iter().map(|(config, nodes)| format!("{config} on {nodes}")));
            lines.push(format!("the nodes' configs differ: {}", each.join("; ")));
        }
        let faults = grouped(&self.nodes, |node| self.faults_of(node));
        lines.extend(faults.into_iter().map(|(fault, nodes)| format!("{fault}, on {nodes}")));
        lines
    }

    fn faults_of(&self, node: &NodeReport) -> Vec<String> {
        let release = |event: &Option<AppEvent>| event.as_ref().and_then(|event| event.release.clone());
        let mut faults = Vec::new();
        if !node.config_problems.is_empty() {
            faults.push("the config is refused".into());
        } else if node.config_release() != release(&self.config.live).as_ref() {
            faults.push("the config in use is not the one that the store names".into());
        }
        faults.extend(node.folder_problems.keys().map(|app| format!("{app}: the folder's files are refused")));
        for app in &self.apps {
            let report = node.apps.get(&app.name).cloned().unwrap_or_default();
            if (report.live, report.canary) != (release(&app.live), release(&app.canary)) {
                faults.push(format!("{}: the releases served are not those that the store names", app.name));
            }
            if !report.findings.is_empty() {
                faults.push(format!("{}: the release fails a newer check", app.name));
            }
        }
        faults
    }
}

/// The names of the nodes that have each key.
fn grouped(nodes: &[NodeReport], keys: impl Fn(&NodeReport) -> Vec<String>) -> BTreeMap<String, String> {
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for node in nodes {
        keys(node).into_iter().for_each(|key| groups.entry(key).or_default().push(&node.name));
    }
    groups.into_iter().map(|(key, names)| (key, names.join(", "))).collect()
}
