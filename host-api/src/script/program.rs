//! An app's files, checked and ready to run on any worker.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    rc::Rc,
    sync::{Arc, OnceLock, Weak},
};

use foldhash::HashMap;

use super::{
    eval::{Closure, Unit},
    infer::{Entry, Inference, Name},
    load::{self, Files, FunctionInfo, Loaded},
    tree::{Callee, Expr, FunctionId, Tree},
};
use crate::{Diagnostic, Error, Result, config::Config, scope::unmetered, value::Func};

pub struct Program {
    pub files: Files,
    pub config: Arc<Config>,
    pub warnings: Vec<Diagnostic>,
    /// Mistakes that refuse it only if it is yet to be published.
    pub findings: Vec<Diagnostic>,
    tree: Arc<Tree>,
    functions: BTreeMap<String, Vec<FunctionInfo>>,
    inference: OnceLock<Inference>,
}

/// Finds a program's endpoints. The layer that knows routes and requests submits it.
pub struct Entries(pub fn(&Program) -> Vec<Entry>);

inventory::collect!(Entries);

/// The shape of each name in one file, for an editor. The files may have errors, but that one must parse.
pub fn names_in(app: &str, files: &Files, config: &Arc<Config>, path: &str) -> Vec<Name> {
    let Ok(loaded) = load::despite_errors(app, files, config) else { return Vec::new() };
    Program::new(files.clone(), config.clone(), loaded).infer(files.keys().position(|known| known == path)).names
}

/// The weak reference keeps the program's address from being used again.
type Units = HashMap<*const Program, (Weak<Program>, Rc<Unit>)>;

thread_local! {
    static UNITS: RefCell<Units> = RefCell::default();
}

/// Frees this thread's compiled copies of programs that are gone.
pub fn sweep() {
    UNITS.with_borrow_mut(|units| units.retain(|_, (program, _)| program.strong_count() > 0));
}

impl Program {
    /// Finds every problem in the files' code. `*.test.rhai` files may call the test functions.
    pub fn check(app: &str, files: Files, config: Arc<Config>) -> Result<Arc<Self>, Vec<Diagnostic>> {
        let loaded = load::app(app, &files, &config)?;
        Ok(Arc::new(Self::new(files, config, loaded)))
    }

    fn new(files: Files, config: Arc<Config>, Loaded { tree, functions, warnings, findings }: Loaded) -> Self {
        Self { files, config, warnings, findings, tree, functions, inference: OnceLock::new() }
    }

    /// Worked out when first asked for.
    pub fn inference(&self) -> &Inference {
        self.inference.get_or_init(|| self.infer(None))
    }

    fn infer(&self, watched: Option<usize>) -> Inference {
        let entries = inventory::iter::<Entries>.into_iter().flat_map(|entries| entries.0(self));
        load::shapes(&self.tree, &self.files, entries.collect(), watched)
    }

    /// In the order that they are written.
    pub fn functions(&self, path: &str) -> &[FunctionInfo] {
        self.functions.get(path).map_or(&[], Vec::as_slice)
    }

    /// The backend calls that its code names, with repeats.
    pub fn service_calls(&self) -> impl Iterator<Item = &Arc<crate::service::Call>> {
        let calls = self.tree.functions.iter().flat_map(|function| function.body.descendants()).flat_map(Expr::calls);
        calls.filter_map(|(callee, ..)| if let Callee::Service(call) = callee { Some(call) } else { None })
    }

    /// This worker's copy of `functions(path)[index]`. Call it within a scope.
    pub fn function(self: &Arc<Self>, path: &str, index: usize) -> Result<Func> {
        let info =
            self.functions(path).get(index).ok_or_else(|| Error::script(format!("{path} has no such function")))?;
        Ok(self.function_with_id(info.id))
    }

    #[inline]
    pub(crate) fn function_with_id(self: &Arc<Self>, id: FunctionId) -> Func {
        Closure::of(self.unit(), id, Default::default())
    }

    #[inline]
    fn unit(self: &Arc<Self>) -> Rc<Unit> {
        let key = Arc::as_ptr(self);
        UNITS.with_borrow(|units| units.get(&key).map(|(_, unit)| unit.clone())).unwrap_or_else(|| {
            unmetered(|| {
                sweep();
                let unit = Unit::new(self.tree.clone(), false);
                UNITS.with_borrow_mut(|units| units.insert(key, (Arc::downgrade(self), unit.clone())));
                unit
            })
        })
    }
}
