//! `_middleware.rhai`: a function that runs around every route in and below its folder.

use std::sync::Arc;

use super::response;
use crate::{
    Diagnostic, Error, Result, Value,
    rx::Observable,
    script::{FunctionId, FunctionInfo, Program},
    value::Func,
};

const FILE: &str = "_middleware.rhai";

fn handle_in<'a>(program: &'a Program, file: &str) -> Option<&'a FunctionInfo> {
    program.functions(file).iter().find(|function| function.name == "handle" && function.params.len() == 2)
}

/// The middleware around the route in this file, outermost first.
pub(super) fn around<'a>(program: &'a Program, route: &str) -> impl Iterator<Item = &'a FunctionInfo> {
    route.match_indices('/').filter_map(move |(slash, _)| handle_in(program, &format!("{}/{FILE}", &route[..slash])))
}

/// Files that look like middleware and would guard nothing, or less than they seem to.
pub(super) fn findings(program: &Program) -> Vec<Diagnostic> {
    let finding = |(file, text): (&String, &Arc<str>)| {
        let (folder, name) = file.rsplit_once('/').filter(|_| !file.starts_with("_lib/"))?;
        let (has_handle, beside) = (handle_in(program, file).is_some(), format!("{folder}.rhai"));
        let (message, help) = match name {
            FILE if !has_handle => (
                "a middleware needs `fn handle(req, next)`".to_owned(),
                "write `fn handle(req, next) { next(req) }`, or rename the file".to_owned(),
            ),
            FILE if program.files.contains_key(&beside) => (
                format!("`{beside}` is outside this folder, so this middleware would not run around it"),
                format!("move it to `{folder}/index.rhai`"),
            ),
            _ if has_handle && name != FILE && name.eq_ignore_ascii_case(FILE) => {
                ("this file would not run as a middleware".to_owned(), format!("name it `{FILE}`, in lower case"))
            }
            _ => return None,
        };
        Some(Diagnostic::error(file, message).at(text, 0..0).help(help))
    };
    program.files.iter().filter_map(finding).collect()
}

/// Calls the first of `layers`, which end with the handler.
pub(super) fn call(program: &Arc<Program>, layers: &Arc<[FunctionId]>, first: usize, req: Value) -> Result<Value> {
    let function = program.function_with_id(layers[first]);
    if first + 1 == layers.len() {
        return function.call_with([req]);
    }
    let (program, layers) = (program.clone(), layers.clone());
    let next = Func::native(move |args| {
        let [req] = args else { return Err(Error::script("`next` takes the request: write `next(req)`")) };
        if req.as_map().is_none() {
            return Err(Error::script(format!("`next` takes the request, not a value of type `{}`", req.type_name())));
        }
        let (program, layers, req) = (program.clone(), layers.clone(), req.clone());
        let inner =
            Observable::from_fn(move || call(&program, &layers, first + 1, req.clone()).map(response::settled).into());
        inner.holds(args);
        Ok(inner.into())
    });
    function.call_with([req, next.into()])
}
