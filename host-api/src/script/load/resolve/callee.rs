//! What a call or a qualified name means.

use std::sync::OnceLock;

use rhai::{FnCallExpr, Namespace, Token};

use super::body::{Body, UNRESOLVED};
use crate::{
    diagnostic::did_you_mean,
    script::{
        library::Class,
        load::hints,
        names::{self, Overloads},
        tree::{Callee, Constant, Kind, Position},
    },
};

/// A message, and advice.
type Problem = (String, Option<String>);

impl Body<'_, '_> {
    pub fn call(&mut self, call: &FnCallExpr, at: Position) -> Kind {
        let (name, arity) = (call.name.as_str(), call.args.len());
        let callee = match Token::lookup_symbol_from_syntax(name).filter(|_| !rhai::is_valid_identifier(name)) {
            Some(operator) => Ok(Some(Callee::Operator(operator.literal_syntax()))),
            None if call.capture_parent_scope => {
                Err((format!("`{name}!` is not supported"), Some("pass it arguments".into())))
            }
            None if call.is_qualified() => self.qualified_call(&call.namespace, name, arity),
            None if name == "Fn" && arity == 1 => return self.function_by_name(&call.args[0]),
            None if self.calls_variable(name, arity) => {
                let closure = self.name(name, at).at(at);
                return Kind::Call(Callee::Pointer, [closure].into_iter().chain(self.exprs(&call.args)).collect());
            }
            None => self.unqualified(name, arity).map(Some),
        };
        let args = self.exprs(&call.args);
        match callee {
            Ok(Some(callee)) => return Kind::Call(callee, args),
            Ok(None) => {}
            Err((message, help)) => {
                self.error(if call.is_qualified() { call.namespace.position() } else { at }, message, help);
            }
        }
        // The arguments are kept, so that they do not look unused.
        Kind::Call(Callee::Pointer, [UNRESOLVED.at(at)].into_iter().chain(args).collect())
    }

    /// Whether `name(…)` calls a closure in a variable, which it does if there is no such function.
    fn calls_variable(&self, name: &str, arity: usize) -> bool {
        let library = self.library_function(name, arity);
        self.is_variable(name)
            && name != "call"
            && !self.module().functions.contains_key(name)
            && library.is_none_or(|library| library.yields() && self.is_closure(name))
    }

    /// A script's function hides no method but one that [yields](Overloads::yields).
    pub fn method(&mut self, name: &str, arguments: usize, at: Position) -> Callee {
        let own = self.module().functions.get(name).into_iter().flatten();
        let library = self.library_function(name, arguments + 1).filter(|found| !is_take_of_variable(found));
        let own = own.into_iter().find(|own| own.definition.params.len() == arguments);
        if name == "call" {
            Callee::Pointer
        } else if let Some(overloads) =
            library.filter(|library| !(library.yields() && own.is_some_and(|own| own.uses_this)))
        {
            Callee::Named(overloads)
        } else if let Some(own) = own {
            self.script_methods.push((own.id, at));
            Callee::Script(own.id)
        } else {
            self.unknown_methods.push((name.into(), arguments, at));
            Callee::Member(name.into())
        }
    }

    /// The checks on methods that need all of the file's functions.
    pub fn check_methods(&mut self) {
        for (id, at) in std::mem::take(&mut self.script_methods) {
            if let Some(name) = self.tree.functions[id].name.clone().filter(|_| !self.tree.functions[id].uses_this) {
                let help = format!("give it a parameter, and call it as `{name}(value, …)`");
                self.error(at, format!("`{name}` does not use `this`, so it would ignore its receiver"), help);
            }
        }
        for (name, arguments, at) in std::mem::take(&mut self.unknown_methods) {
            if !self.function_keys.contains(&name) {
                let (message, help) = self.no_such_function(&name, arguments, true);
                self.error(at, message, help);
            }
        }
        for (name, own) in self.module().functions.iter().flat_map(|(name, all)| all.iter().map(move |own| (name, own)))
        {
            let function = &self.tree.functions[own.id];
            if function.uses_this && names::find(name, function.params.len() + 1).is_some_and(|it| !it.yields()) {
                self.error(function.body.at, format!("a method `{name}` exists already"), "rename this one".to_owned());
            }
        }
    }

    fn unqualified(&self, name: &str, arity: usize) -> Result<Callee, Problem> {
        let mut own = self.module().functions.get(name).into_iter().flatten();
        if let Some(own) = own.find(|own| own.definition.params.len() == arity) {
            Ok(Callee::Script(own.id))
        } else if name == "call" && arity > 0 {
            Ok(Callee::Pointer)
        } else {
            self.library_callee(name, arity).ok_or_else(|| self.no_such_function(name, arity, false))
        }
    }

    fn library_callee(&self, name: &str, arity: usize) -> Option<Callee> {
        let overloads = self.library_function(name, arity)?;
        Some(overloads.free.filter(|_| !overloads.has_methods()).map_or(Callee::Named(overloads), Callee::Host))
    }

    fn library_function(&self, name: &str, arity: usize) -> Option<&'static Overloads> {
        names::find(name, arity).filter(|overloads| self.may_call(overloads))
    }

    fn may_call(&self, overloads: &Overloads) -> bool {
        self.world.sources[self.file].is_test()
            || overloads.host_functions().all(|function| function.class != Class::Test)
    }

    /// `Fn("name")`.
    fn function_by_name(&mut self, name: &rhai::Expr) -> Kind {
        let rhai::Expr::StringConstant(name, at) = name else {
            return self.error(name.position(), "`Fn` takes a plain string".into(), "use a closure".to_owned());
        };
        if self.module().functions.contains_key(name.as_str()) {
            return self.member_of(self.file, name, *at).unwrap_or(UNRESOLVED);
        }
        let arity = names::named(name).iter().map(|overloads| overloads.arity).min().unwrap_or(0);
        let Some(callee) = self.library_callee(name, arity) else {
            let (message, help) = self.no_such_function(name, arity, false);
            return self.error(*at, message, help);
        };
        let params: Vec<String> = (1..=arity).map(|number| format!("a{number}")).collect();
        self.closure(params.clone(), *at, |body| {
            Kind::Call(callee, params.iter().map(|param| body.name(param, *at).at(*at)).collect()).at(*at)
        })
    }

    /// `None` for a module whose own problem has been reported.
    fn qualified_call(&self, namespace: &Namespace, name: &str, arity: usize) -> Result<Option<Callee>, Problem> {
        let (space, services) = (namespace.to_string(), &self.world.config.services);
        let full = format!("{space}::{name}");
        if let Some((imported, _)) = self.module().imports.get(&space) {
            let Some(module) = imported.map(|file| &self.world.modules[file]).filter(|module| !module.is_broken) else {
                return Ok(None);
            };
            let missing =
                || (format!("`{space}` has no function `{name}`"), did_you_mean(name, module.functions.keys()));
            let named = module.functions.get(name).ok_or_else(missing)?;
            return match named.iter().find(|declared| declared.definition.params.len() == arity) {
                Some(declared) if declared.is_private() => Err((format!("`{full}` is private"), None)),
                Some(declared) => Ok(Some(Callee::Script(declared.id))),
                None => Err(wrong_arity(&full, named.iter().map(|own| own.definition.params.clone()), arity)),
            };
        }
        if let Some(call) = services.call(&space, name) {
            let app = self.world.app;
            if !self.world.config.may_call(app, &space, &call.name) {
                let help = format!("add it to `services` under `[apps.{app}]` in weft.toml");
                return Err((format!("the app `{app}` may not call `{full}`"), Some(help)));
            }
            let is_right = call.arity().contains(&arity);
            return is_right.then(|| Some(Callee::Service(call.clone()))).ok_or_else(|| {
                (
                    arity_message(&full, call.arity().collect(), arity),
                    Some(format!("{full}({})", call.usage().join(", "))),
                )
            });
        }
        let calls = Vec::from_iter(services.service(&space).into_iter().flat_map(|service| service.call_names()));
        if !calls.is_empty() {
            let help = did_you_mean(name, &calls).unwrap_or_else(|| match calls.len() {
                ..=40 => format!("it has {}", calls.join(", ")),
                count => format!("`weft definitions` lists its {count} calls"),
            });
            return Err((format!("the service `{space}` has no call `{name}`"), Some(help)));
        }
        if names::all().any(|known| known.name.strip_prefix(&space).is_some_and(|rest| rest.starts_with("::"))) {
            return self
                .library_callee(&full, arity)
                .map(Some)
                .ok_or_else(|| self.no_such_function(&full, arity, false));
        }
        Err(self.no_such_namespace(&space))
    }

    pub fn qualified_name(&mut self, namespace: &Namespace, name: &str, at: Position) -> Kind {
        let (space, app) = (namespace.to_string(), self.world.app);
        let at = namespace.position().or_else(at);
        let file = match self.module().imports.get(&space) {
            Some((None, _)) => return UNRESOLVED,
            Some((file, _)) => *file,
            None => (space == "global").then_some(self.file),
        };
        let (message, help) = if let Some(file) = file {
            let module = &self.world.modules[file];
            match self.member_of(file, name, at) {
                None if !module.is_broken => {
                    (format!("`{space}` has no constant `{name}`"), did_you_mean(name, module.constants.keys()))
                }
                found => return found.unwrap_or(UNRESOLVED),
            }
        } else if space == "vars" || space == "secrets" {
            let entries: Vec<(&String, Constant)> = match self.world.config.apps.get(app) {
                Some(app) if space == "vars" => {
                    app.vars.iter().map(|(name, json)| (name, Constant::Json(json.clone()))).collect()
                }
                Some(app) => app.secrets.iter().map(|(name, text)| (name, Constant::Secret(text.clone()))).collect(),
                None => Vec::new(),
            };
            if let Some((_, constant)) = entries.iter().find(|(known, _)| *known == name) {
                self.tree.constants.push(OnceLock::from(constant.clone()));
                return Kind::Constant(self.tree.constants.len() - 1, format!("{space}::{name}"));
            }
            let help = did_you_mean(name, entries.iter().map(|(name, _)| name));
            (format!("`[apps.{app}]` in weft.toml has no `{name}` in its `{space}`"), help)
        } else if self.world.config.services.call(&space, name).is_some() {
            (
                format!("`{space}::{name}` must be called"),
                Some(format!("to pass it on, write `|x| {space}::{name}(x)`")),
            )
        } else {
            self.no_such_namespace(&space)
        };
        self.error(at, message, help)
    }

    fn no_such_namespace(&self, space: &str) -> Problem {
        let services = self.world.config.services.iter().map(|service| &*service.name);
        let known = services.chain(self.module().imports.keys().map(String::as_str)).chain(["log", "vars", "secrets"]);
        let declare = || format!("add `[services.{space}]` to weft.toml, or `import \"…\" as {space};` to this file");
        (
            format!("there is no service or import called `{space}`"),
            Some(did_you_mean(space, known).unwrap_or_else(declare)),
        )
    }

    fn no_such_function(&self, name: &str, given: usize, is_method: bool) -> Problem {
        let own = self.module().functions.get(name).map_or(&[][..], Vec::as_slice);
        let library = names::named(name);
        let message = format!("there is no {} `{name}`", if is_method { "method" } else { "function" });
        let help = if self.problems.is_full(self.file) {
            None
        } else if !own.is_empty() && is_method {
            Some(format!("`{name}` is a function of this file: call it as `{name}(value, …)`"))
        } else if !own.is_empty() {
            return wrong_arity(name, own.iter().map(|own| own.definition.params.clone()), given);
        } else if !library.iter().all(|overloads| self.may_call(overloads)) {
            Some("it exists only in `*.test.rhai` files".into())
        } else if !library.is_empty() {
            let usable = library.iter().filter(|overloads| !(is_method && is_take_of_variable(overloads)));
            let mut signatures: Vec<_> =
                usable.flat_map(Overloads::host_functions).map(|known| known.usage()).collect();
            signatures.sort();
            signatures.dedup();
            let takes = library.iter().filter_map(|overloads| overloads.arity.checked_sub(usize::from(is_method)));
            return (
                arity_message(name, takes.filter(|takes| *takes != given).collect(), given),
                (!signatures.is_empty()).then(|| signatures.join("\n")),
            );
        } else {
            let library = names::all().filter(|known| self.may_call(known)).map(|known| known.name);
            let known = library.chain(self.module().functions.keys().map(String::as_str));
            hints::for_name(name).or_else(|| did_you_mean(name, known))
        };
        (message, help)
    }
}

/// Rhai's `take(variable)` is a function alone here, or `.take()` would pass for the operator.
fn is_take_of_variable(overloads: &Overloads) -> bool {
    (overloads.name, overloads.arity) == ("take", 1)
}

fn wrong_arity<P: AsRef<str>>(
    name: &str,
    all: impl IntoIterator<Item = impl IntoIterator<Item = P>>,
    given: usize,
) -> Problem {
    let all: Vec<Vec<String>> =
        all.into_iter().map(|params| params.into_iter().map(|p| p.as_ref().into()).collect()).collect();
    let signatures: Vec<_> = all.iter().map(|params| format!("{name}({})", params.join(", "))).collect();
    (arity_message(name, all.iter().map(Vec::len).collect(), given), Some(signatures.join("\n")))
}

fn arity_message(name: &str, mut takes: Vec<usize>, given: usize) -> String {
    takes.sort_unstable();
    let takes = match takes[..] {
        [] => return format!("`{name}` is not a method"),
        [1] => "1 argument".into(),
        [only] => format!("{only} arguments"),
        [first, second] => format!("{first} or {second} arguments"),
        [first, .., last] => format!("{first} to {last} arguments"),
    };
    format!("`{name}` takes {takes}, not {given}")
}
