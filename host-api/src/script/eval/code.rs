//! A compiled function.

use std::rc::Rc;

use crate::{
    Error, Value,
    script::{
        library::HostFn,
        names::Overloads,
        runtime::{compare::Comparison, operators::Operator},
        tree::{ConstantId, FunctionId, Position},
    },
    service::CallSite,
    value::{KeyHint, Shape, Str},
};

/// The parameters come first, then `this` if it is used, then variables and intermediate results.
pub type Register = u32;
/// In place of a register: the result is dropped.
pub const NOWHERE: Register = Register::MAX;
/// In place of a register: the function returns the result.
pub const RETURN: Register = Register::MAX - 1;

/// The number of an instruction.
pub type Address = u32;

pub struct Code {
    pub id: FunctionId,
    pub instructions: Box<[Instruction]>,
    /// For each instruction, what is needed only if it fails.
    pub origins: Box<[Origin]>,
    pub constants: Box<[Value]>,
    pub params: usize,
    pub uses_this: bool,
    pub waits: bool,
    pub registers: usize,
    /// What a call is charged, apart from its loops.
    pub ticks: usize,
}

pub struct Instruction {
    pub op: Op,
    /// Where the result goes. It is written last, so it may be one of the operands.
    pub to: Register,
}

#[derive(Clone, Copy)]
pub struct Origin {
    pub at: Position,
    /// The `catch` around it, and the register in which that expects the error.
    pub handler: Option<(Address, Register)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Register(Register),
    /// A register that nothing reads afterwards, so its value is moved or dropped.
    Last(Register),
    Constant(u32),
    Capture(u32),
}

impl Operand {
    /// For a use that is not the last.
    pub fn kept(self) -> Self {
        if let Self::Last(register) = self { Self::Register(register) } else { self }
    }
}

pub type Operands = Box<[Operand]>;

pub enum Op {
    Move(Operand),
    /// A top-level constant that had no value yet when this was compiled.
    Constant(ConstantId),
    Add(Operand, Operand),
    Subtract(Operand, Operand),
    Binary(Operator, Operand, Operand),
    Unary(&'static str, Operand),
    Compare(Comparison, Operand, Operand),
    Field(Operand, Name),
    Index(Operand, Operand),
    Array(Operands),
    /// The values are in the order of the shape's keys.
    Map(Rc<Shape>, Operands),
    Text(Operands),
    Closure(FunctionId, Operands),
    Script(FunctionId, Operands),
    Service(Rc<CallSite>, Operands),
    /// A method's receiver is the first operand.
    Call(Callee, Operands),
    /// A call that may change its receiver, which is at the place and not among the operands.
    CallAt(Box<(Place, Callee)>, Operands),
    /// `variable += value`, and its like.
    Update(Register, Operator, Operand),
    Assign(Box<Place>, Option<Operator>, Operand),
    Jump(Address),
    /// These jump if the answer to their question is the `bool`.
    JumpIf(Operand, bool, Address),
    JumpIfCompare(Comparison, Operand, Operand, bool, Address),
    JumpIfUnit(Operand, bool, Address),
    /// A value and a pattern of a `switch`.
    JumpIfMatch(Operand, Operand, Address),
    Tick(u32),
    /// Starts a `for` loop, whose state takes this register and the next.
    Iterate(Register, Operand),
    /// If the loop has another item, charges the ticks, gives the item and jumps.
    Next(Register, u32, Address),
    /// A written `.await`, or (`false`) the one that follows a call of what may wait.
    Await(Operand, bool),
    /// Fails unless the call has a `this`.
    NeedThis,
    /// Within a `catch` it also has that error, which throwing `()` raises again.
    Throw(Operand, Option<Operand>),
    /// Gives what a `catch` sees of an error.
    Caught(Operand),
    Fail(Error),
}

pub struct Name {
    pub text: Str,
    pub hint: KeyHint,
    /// Written with `?.`.
    pub is_optional: bool,
    /// The method that it stands for on what is no map, as in `items.len`.
    pub getter: Option<&'static Overloads>,
}

pub enum Callee {
    Host(&'static HostFn),
    Named(&'static Overloads),
    /// A script's function, with the receiver as `this`.
    Method(FunctionId),
    /// `call(f, …)`.
    Pointer,
    /// `f.call(…)`, or `receiver.call(f, …)`.
    PointerMethod,
    /// A closure that the receiver holds under this key, or else the library's method of that name.
    Member(Str, Option<&'static Overloads>),
}

/// A variable, or a part of one.
pub struct Place {
    pub root: Register,
    pub steps: Box<[Step]>,
    pub is_const: bool,
}

pub enum Step {
    Field(Name),
    Index(Operand),
}

impl Op {
    /// In the order in which it uses them.
    pub fn operands(&mut self) -> Vec<&mut Operand> {
        fn keys(place: &mut Place) -> impl Iterator<Item = &mut Operand> {
            place.steps.iter_mut().filter_map(|step| if let Step::Index(key) = step { Some(key) } else { None })
        }

        match self {
            Self::Constant(_) | Self::Jump(_) | Self::Tick(_) | Self::Next(..) | Self::NeedThis | Self::Fail(_) => {
                vec![]
            }
            Self::Move(only)
            | Self::Unary(_, only)
            | Self::Field(only, _)
            | Self::Update(.., only)
            | Self::JumpIf(only, ..)
            | Self::JumpIfUnit(only, ..)
            | Self::Iterate(_, only)
            | Self::Throw(only, None)
            | Self::Await(only, _)
            | Self::Caught(only) => vec![only],
            Self::Add(first, second)
            | Self::Subtract(first, second)
            | Self::Binary(_, first, second)
            | Self::Compare(_, first, second)
            | Self::Index(first, second)
            | Self::JumpIfCompare(_, first, second, ..)
            | Self::JumpIfMatch(first, second, _)
            | Self::Throw(first, Some(second)) => vec![first, second],
            Self::Array(all)
            | Self::Map(_, all)
            | Self::Text(all)
            | Self::Closure(_, all)
            | Self::Script(_, all)
            | Self::Service(_, all)
            | Self::Call(_, all) => all.iter_mut().collect(),
            Self::CallAt(call, args) => args.iter_mut().chain(keys(&mut call.0)).collect(),
            Self::Assign(place, _, value) => [value].into_iter().chain(keys(place)).collect(),
        }
    }

    /// The register that it changes in place.
    pub fn changes(&self) -> Option<Register> {
        match self {
            Self::CallAt(call, _) => Some(call.0.root),
            Self::Assign(place, ..) => Some(place.root),
            Self::Update(register, ..) => Some(*register),
            _ => None,
        }
    }

    pub fn target(&mut self) -> Option<&mut Address> {
        match self {
            Self::Jump(target)
            | Self::JumpIf(.., target)
            | Self::JumpIfCompare(.., target)
            | Self::JumpIfUnit(.., target)
            | Self::JumpIfMatch(.., target)
            | Self::Next(.., target) => Some(target),
            _ => None,
        }
    }
}
