//! One worker's compiled copy of a program. Each piece is made when it is first needed.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
    sync::{Arc, Weak},
};

use foldhash::HashMap;

use super::{
    Program, interpreter, lowered,
    tree::{FunctionId, Tree},
};
use crate::scope::budget;

pub struct Unit {
    pub tree: Arc<Tree>,
    /// It is working out constants, so its code may have no effects.
    pub is_loading: bool,
    lowered: Box<[OnceCell<lowered::Node>]>,
    interpreted: Box<[OnceCell<Box<interpreter::File>>]>,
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

impl Unit {
    pub fn new(tree: Arc<Tree>, is_loading: bool) -> Rc<Self> {
        let lowered = tree.functions.iter().map(|_| OnceCell::new()).collect();
        let interpreted = tree.files.iter().map(|_| OnceCell::new()).collect();
        Rc::new(Self { tree, is_loading, lowered, interpreted })
    }

    #[inline]
    pub fn of(program: &Arc<Program>) -> Rc<Self> {
        let key = Arc::as_ptr(program);
        UNITS.with_borrow(|units| units.get(&key).map(|(_, unit)| unit.clone())).unwrap_or_else(|| {
            budget::on_the_house(|| {
                sweep();
                let unit = Self::new(program.tree.clone(), false);
                UNITS.with_borrow_mut(|units| units.insert(key, (Arc::downgrade(program), unit.clone())));
                unit
            })
        })
    }

    #[inline]
    pub fn lowered(&self, id: FunctionId) -> Option<&lowered::Node> {
        let function = &self.tree.functions[id];
        let compile = || budget::on_the_house(|| lowered::compile(&self.tree, function));
        function.is_lowered.then(|| self.lowered[id].get_or_init(compile))
    }

    pub fn interpreted(&self, file: usize) -> &interpreter::File {
        self.interpreted[file]
            .get_or_init(|| budget::on_the_house(|| Box::new(interpreter::File::new(&self.tree, file))))
    }
}
