//! Which names scripts can write.

use heck::ToSnakeCase;

use super::reader::ConfigProblem;

/// What scripts call an operation or a gRPC method. A reserved word, such as `import`, gets a `_` at its end.
pub fn call_name(in_spec: &str) -> String {
    let name = in_spec.to_snake_case();
    let other = format!("{name}_");
    if check_name(&name).is_err() && !name.is_empty() && check_name(&other).is_ok() { other } else { name }
}

/// Whether a script can write it before or after `::`.
pub fn check_name(name: &str) -> Result<(), ConfigProblem> {
    let is_usable = |name: &str| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && rhai::Engine::RAW.compile_expression(format!("{name}::{name}()")).is_ok()
    };
    if is_usable(name) {
        return Ok(());
    }
    let plain = name.replace(|char: char| !char.is_ascii_alphanumeric(), "_");
    let is_word = plain == name && name.starts_with(|char: char| char.is_ascii_alphabetic());
    let why =
        if is_word { "it is a reserved word" } else { "a name is letters, digits and `_`, and starts with a letter" };
    let better = [plain.clone(), format!("{plain}_"), format!("n{plain}")].into_iter().find(|name| is_usable(name));
    Err(ConfigProblem::from(format!("scripts cannot use the name `{name}`: {why}"))
        .help(better.map(|name| format!("call it `{name}`"))))
}
