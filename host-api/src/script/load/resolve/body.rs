//! Variables, and what closures capture.
//!
//! Rhai's own idea of a closure's captures is not used: it misses a variable that is named like a
//! function, and shares what must be copied.

use foldhash::HashSet;
use rhai::ScriptFuncDef;

use super::{Module, World, reserve, statements_of};
use crate::{
    Site,
    diagnostic::did_you_mean,
    script::{
        load::{hints, source::Problems},
        names,
        tree::{Callee, Expr, FunctionId, Kind, Position, Slot, Tree, Variable, line_of},
    },
};

/// Stands in for an expression with an error. It is never run, and inference takes its value as unknown.
pub(super) const UNRESOLVED: Kind = Kind::Call(Callee::Pointer, Vec::new());

/// Resolves the code of one file.
pub(super) struct Body<'a, 'p> {
    pub world: &'a World<'a>,
    pub file: usize,
    pub tree: &'a mut Tree,
    pub problems: &'a mut Problems<'p>,
    /// The function at hand is last, after those that it is written in.
    frames: Vec<Frame>,
    /// Script functions that are called as methods.
    pub script_methods: Vec<(FunctionId, Position)>,
    /// Methods that can only be closures in a map, with their numbers of arguments.
    pub unknown_methods: Vec<(String, usize, Position)>,
    /// The keys under which a map literal holds a function.
    pub function_keys: HashSet<String>,
}

#[derive(Default)]
struct Frame {
    params: Vec<String>,
    locals: Vec<String>,
    /// For each local, whether it was declared with a closure.
    are_closures: Vec<bool>,
    /// As the enclosing function knows them.
    captures: Vec<Variable>,
    uses_this: bool,
}

impl<'a, 'p> Body<'a, 'p> {
    pub fn new(world: &'a World<'a>, file: usize, tree: &'a mut Tree, problems: &'a mut Problems<'p>) -> Self {
        let (frames, script_methods, unknown_methods, function_keys) = Default::default();
        Self { world, file, tree, problems, frames, script_methods, unknown_methods, function_keys }
    }

    pub fn module(&self) -> &'a Module {
        &self.world.modules[self.file]
    }

    /// Reports an error, and gives something to stand in for the expression.
    pub fn error(&mut self, at: Position, message: String, help: impl Into<Option<String>>) -> Kind {
        self.problems.error(self.file, at, message, help);
        UNRESOLVED
    }

    pub fn function(&mut self, id: FunctionId, definition: &ScriptFuncDef) {
        self.fill(id, |body| body.block(statements_of(definition)));
    }

    pub fn initializer(&mut self, value: &rhai::Expr, at: Position) -> FunctionId {
        self.anonymous(Vec::new(), at, |body| body.expr(value)).0
    }

    pub fn closure(&mut self, params: Vec<String>, at: Position, resolve: impl FnOnce(&mut Self) -> Expr) -> Kind {
        let (id, captures) = self.anonymous(params, at, resolve);
        Kind::Function(id, captures)
    }

    fn anonymous(
        &mut self,
        params: Vec<String>,
        at: Position,
        resolve: impl FnOnce(&mut Self) -> Expr,
    ) -> (FunctionId, Vec<Variable>) {
        let site = Site { file: self.world.sources[self.file].path.clone(), line: line_of(at) };
        let id = reserve(self.tree, self.file, site, None, params);
        (id, self.fill(id, resolve))
    }

    fn fill(&mut self, id: FunctionId, resolve: impl FnOnce(&mut Self) -> Expr) -> Vec<Variable> {
        self.frames.push(Frame { params: self.tree.functions[id].params.clone(), ..Frame::default() });
        let body = resolve(self);
        let Frame { captures, uses_this, .. } = self.frames.pop().unwrap_or_default();
        let function = &mut self.tree.functions[id];
        function.captures = captures.iter().map(|captured| captured.name.clone()).collect();
        (function.body, function.uses_this) = (body, uses_this);
        captures
    }

    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("code is resolved within a function")
    }

    pub fn this(&mut self) -> Kind {
        self.frame().uses_this = true;
        Kind::This
    }

    pub fn declare(&mut self, name: &str) -> Variable {
        self.declare_holding(name, false)
    }

    pub fn declare_holding(&mut self, name: &str, is_closure: bool) -> Variable {
        let Frame { locals, are_closures, .. } = self.frame();
        are_closures.truncate(locals.len());
        are_closures.push(is_closure);
        locals.push(name.into());
        Variable { name: name.into(), slot: Slot::Local(locals.len() - 1) }
    }

    /// What is declared within `resolve` ends with it.
    pub fn scoped<T>(&mut self, resolve: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.frame().locals.len();
        let resolved = resolve(self);
        self.frame().locals.truncate(outer);
        resolved
    }

    pub fn is_variable(&self, name: &str) -> bool {
        self.variables().any(|known| known == name)
    }

    /// Whether the variable of this name was declared with a closure.
    pub fn is_closure(&self, name: &str) -> bool {
        let declared = |frame: &Frame| match frame.locals.iter().rposition(|known| known == name) {
            Some(index) => Some(frame.are_closures[index]),
            None => frame.params.iter().any(|known| known == name).then_some(false),
        };
        self.frames.iter().rev().find_map(declared).unwrap_or(false)
    }

    fn variables(&self) -> impl Iterator<Item = &String> {
        self.frames.iter().flat_map(|frame| frame.params.iter().chain(&frame.locals))
    }

    pub fn name(&mut self, name: &str, at: Position) -> Kind {
        if let Some(variable) = find(&mut self.frames, name) {
            return Kind::Variable(variable);
        }
        if let Some(found) = self.member_of(self.file, name, at) {
            return found;
        }
        if self.problems.is_full(self.file) {
            return UNRESOLVED;
        }
        let as_closure = || format!("to pass the function, wrap it in a closure: `|x| {name}(x)`");
        let help = (hints::for_name(name))
            .or_else(|| did_you_mean(name, self.variables().chain(self.module().constants.keys())))
            .or_else(|| (!names::named(name).is_empty()).then(as_closure));
        self.error(at, format!("there is no variable `{name}`"), help)
    }

    /// A file's constant, or its function as a value.
    pub fn member_of(&mut self, file: usize, name: &str, at: Position) -> Option<Kind> {
        let module = &self.world.modules[file];
        if let Some(id) = module.constants.get(name) {
            return Some(Kind::Constant(*id, name.into()));
        }
        match &module.functions.get(name)?[..] {
            [only] if file != self.file && only.is_private() => None,
            [only] => Some(Kind::Function(only.id, Vec::new())),
            _ => {
                let help = format!("say which in a closure: `|x| {name}(x)`");
                Some(self.error(at, format!("several functions are called `{name}`"), help))
            }
        }
    }
}

/// Captures the variable in each closure between its declaration and its use.
fn find(frames: &mut [Frame], name: &str) -> Option<Variable> {
    let (frame, outer) = frames.split_last_mut()?;
    let slot = (frame.locals.iter().rposition(|known| known == name).map(Slot::Local))
        .or_else(|| frame.params.iter().position(|known| known == name).map(Slot::Param))
        .or_else(|| frame.captures.iter().position(|known| known.name == name).map(Slot::Capture))
        .or_else(|| {
            frame.captures.push(find(outer, name)?);
            Some(Slot::Capture(frame.captures.len() - 1))
        })?;
    Some(Variable { name: name.into(), slot })
}
