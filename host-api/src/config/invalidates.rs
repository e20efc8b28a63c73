//! A write's `invalidates`.

use super::reader::{ConfigProblem, Reader, TomlNode, TomlTree};
use crate::{
    diagnostic::did_you_mean,
    service::{CallSettings, imported_name},
};

/// Checks the names that `call`, the table `table_name` of `service`, lists, and gives each the form `service::call`.
pub fn resolve(
    reader: &mut Reader<'_>,
    root: &TomlNode<'_>,
    service: &str,
    table_name: &str,
    call: &TomlNode<'_>,
    settings: &mut CallSettings,
) {
    let Some(node) = call.get("invalidates") else { return };
    let deciding_key = if call.get("read").is_some() { "read" } else { "method" };
    if is_unknown(reader, service, table_name, deciding_key) {
        settings.is_read = false;
    } else if settings.is_read {
        let problem = ConfigProblem::from("`invalidates` is for a write, and this call is a read");
        reader.report(node.key.clone(), problem.help("if it changes something, give it `read = false`".to_owned()));
    }
    for (index, written) in std::mem::take(&mut settings.invalidates).into_iter().enumerate() {
        let (service, name) = written.split_once("::").unwrap_or((service, &written));
        let calls =
            ["services", service, "calls"].into_iter().try_fold(&root.tree, |tree, key| tree.get_ref().get(key));
        let calls = calls.and_then(|calls| calls.get_ref().as_table());
        let target = match calls.and_then(|calls| calls.get(name)) {
            Some(target) if target.get_ref().get("cache").is_some() || is_unknown(reader, service, name, "cache") => {
                Ok(format!("{service}::{}", own_name(target, name)))
            }
            Some(_) => {
                Err(ConfigProblem::from(format!("`{service}::{name}` has no `cache`, so there is nothing to drop")))
            }
            None => {
                let known = calls.into_iter().flat_map(|calls| calls.keys()).map(|name| name.get_ref().to_string());
                Err(ConfigProblem::from(format!("there is no call `{service}::{name}`"))
                    .help(did_you_mean(name, known)))
            }
        };
        settings.invalidates.extend(reader.check(node.place(&[&index.to_string()]), target));
    }
}

/// Whether this key of a call comes from a variable that is not set.
fn is_unknown(reader: &Reader<'_>, service: &str, call: &str, key: &str) -> bool {
    reader.unknown.iter().any(|keys| *keys == ["services", service, "calls", call, key])
}

/// A table with no `path` may spell the name of its operation in another way.
fn own_name(table: &TomlTree<'_>, written: &str) -> String {
    if table.get_ref().get("path").is_none() { imported_name(written).into() } else { written.into() }
}
