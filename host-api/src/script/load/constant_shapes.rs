//! Checks each `shape` of constant arguments. The compiler folds those, so nothing checks them when they run.

use crate::{
    Value,
    script::{
        infer::Finding,
        library::{Patterns, narrowed_shape},
        tree::{Callee, Expr, Kind, Tree},
    },
};

pub fn check(tree: &Tree) -> Vec<Finding> {
    let (patterns, mut findings) = (Patterns::default(), Vec::new());
    for function in &tree.functions {
        for expr in function.body.descendants() {
            if let Kind::Call(Callee::Host(called), args) = &expr.kind
                && called.name == "shape"
                && let Some(mut values) = args.iter().map(|arg| value_of(tree, arg)).collect::<Option<Vec<_>>>()
                && let Err(error) = called.call(&mut values, &patterns)
            {
                let (message, help) = (error.message.to_string(), "correct the shape or its keywords".to_owned());
                findings.push(Finding { file: function.file, at: expr.at, message, help });
            }
        }
    }
    findings
}

fn value_of(tree: &Tree, expr: &Expr) -> Option<Value> {
    match &expr.kind {
        Kind::Literal(constant) => Some(constant.to_value()),
        Kind::Constant(id, _) => Some(tree.constants[*id].get()?.to_value()),
        Kind::Call(Callee::Host(called), args) if called.name == "shape" => {
            let (base, keywords) = (value_of(tree, &args[0])?, value_of(tree, &args[1])?);
            Some(narrowed_shape(&base, keywords.as_map()?))
        }
        Kind::Array(items) => items.iter().map(|item| value_of(tree, item)).collect(),
        Kind::Map(entries) => {
            let entries = entries.iter().map(|(key, value)| Some((key.as_str(), value_of(tree, value)?)));
            Some(Value::map(entries.collect::<Option<Vec<_>>>()?))
        }
        _ => None,
    }
}
