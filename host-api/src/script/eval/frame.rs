//! Runs the instructions of one call.

use std::{mem, rc::Rc};

use super::{
    Closure, Unit,
    code::{Code, Instruction, Op, Operand, RETURN, Register},
    compile::Pool,
};
use crate::{
    Error, Result, Site, Value, budget,
    rx::Subscription,
    script::runtime::{
        access,
        compare::{self, Comparison},
        fault,
        operators::{self, Operator},
        text,
    },
    value::{Kind, Map, Range, Str},
};

/// How much of the call stack an error keeps.
const MOST_CALLS_NAMED: usize = 16;

pub struct Frame<'a> {
    pub unit: &'a Rc<Unit>,
    pub code: &'a Code,
    pub captures: &'a [Value],
    pub registers: &'a mut [Value],
    pub has_this: bool,
    /// The address after that of the running instruction.
    pub next: usize,
    /// Where a function that may wait leaves what it waits for, before it stops.
    pub awaited: Option<&'a mut Option<Subscription>>,
}

impl Frame<'_> {
    /// Runs until the function returns, or fails with no `catch` for the error.
    #[inline(always)]
    pub fn run(&mut self) -> Result<Value> {
        loop {
            match self.execute() {
                Err(error) => self.recover(error)?,
                returned => return returned,
            }
        }
    }

    /// Goes to the `catch` around the instruction that failed, if there is one.
    #[cold]
    pub fn recover(&mut self, mut error: Error) -> Result<()> {
        let (origin, function) =
            (self.code.origins[self.next.saturating_sub(1)], &self.unit.tree.functions[self.code.id]);
        let site =
            Site { line: origin.at.line().map_or(function.site.line, |line| line as u32), ..function.site.clone() };
        error = error.with(|error| {
            if error.site.is_none() {
                error.site = Some(site.clone());
                error.fault.iter_mut().for_each(|fault| fault.column = origin.at.position().unwrap_or(0) as u32);
            }
            if error.calls.len() < MOST_CALLS_NAMED && error.calls.last().is_none_or(|(_, last)| *last != site) {
                error
                    .calls
                    .push((function.name.as_ref().map_or("a closure".into(), |name| format!("`{name}`").into()), site));
            }
        });
        let Some((handler, register)) = origin.handler.filter(|_| error.is_recoverable()) else { return Err(error) };
        self.next = handler as usize;
        self.registers[register as usize] = error.into();
        Ok(())
    }

    #[inline(never)]
    fn execute(&mut self) -> Result<Value> {
        let (instructions, mut next) = (&*self.code.instructions, self.next);
        budget::spend(self.code.ticks)?;
        loop {
            let Instruction { op, to } = &instructions[next];
            next += 1;
            self.next = next;
            macro_rules! jump_if {
                ($condition:expr, $target:expr) => {{
                    if $condition {
                        next = *$target as usize;
                    }
                    continue;
                }};
            }
            let value = match op {
                Op::Move(from) => self.take(*from),
                Op::Constant(id) => {
                    self.unit.constant(*id).ok_or_else(|| Error::script("it uses a constant that comes later"))?
                }
                Op::Add(left, right) => self.binary(Operator::Add, *left, *right)?,
                Op::Subtract(left, right) => self.binary(Operator::Subtract, *left, *right)?,
                Op::Binary(operator, left, right) => self.binary(*operator, *left, *right)?,
                Op::Unary(symbol, from) => self.read(*from, |_, value| operators::unary(symbol, value))?,
                Op::Compare(comparison, left, right) => self.compare(*comparison, *left, *right)?.into(),
                Op::Field(from, name) => {
                    let value = self.field(self.get(*from), name)?;
                    self.release(*from);
                    value
                }
                Op::Index(from, key) => self.index(*from, *key)?,
                Op::Array(items) => self.array(items),
                Op::Map(shape, values) => Value::Map(Map::fill(shape, |index| self.take(values[index]))),
                Op::Text(parts) => self.text(parts)?,
                Op::Closure(id, captures) => Closure::of(self.unit.clone(), *id, self.take_all(captures)).into(),
                Op::Script(id, args) => self.call_script(*id, args)?,
                Op::Service(site, args) => Value::Observable(site.observable(self.take_all(args))?),
                Op::Call(callee, args) => self.call(callee, args)?,
                Op::CallAt(call, args) => self.call_at(&call.0, &call.1, args)?,
                Op::Update(register, operator, value) => {
                    self.update(*register, *operator, *value)?;
                    continue;
                }
                Op::Assign(place, operator, value) => {
                    self.assign(place, *operator, *value)?;
                    continue;
                }
                Op::Jump(target) => jump_if!(true, target),
                Op::JumpIf(condition, when, target) => {
                    let condition = self.get(*condition);
                    jump_if!(condition.as_bool().ok_or_else(|| fault::mismatch(condition, "bool"))? == *when, target)
                }
                Op::JumpIfCompare(comparison, left, right, when, target) => {
                    jump_if!(self.compare(*comparison, *left, *right)? == *when, target)
                }
                Op::JumpIfUnit(value, when, target) => jump_if!(self.get(*value).is_unit() == *when, target),
                Op::JumpIfMatch(value, pattern, target) => {
                    jump_if!(compare::matches(self.get(*value), self.get(*pattern))?, target)
                }
                Op::Tick(ticks) => {
                    budget::spend(*ticks as usize)?;
                    continue;
                }
                Op::Iterate(state, items) => {
                    self.iterate(*state as usize, *items)?;
                    continue;
                }
                Op::Next(state, ticks, body) => {
                    let Some(item) = self.next_item(*state as usize) else { continue };
                    budget::spend(*ticks as usize)?;
                    next = *body as usize;
                    item
                }
                Op::Await(value, is_written) => match self.wait_for(*value, *is_written, *to)? {
                    Some(value) => value,
                    None => return Ok(Value::Unit),
                },
                Op::NeedThis if self.has_this => continue,
                Op::NeedThis => return Err(fault::named("ErrorUnboundThis", "'this' not bound")),
                Op::Throw(value, caught) => {
                    let value = self.take(*value);
                    let again = caught.filter(|_| value.is_unit()).map(|caught| self.take(caught));
                    return Err(fault::thrown(again.unwrap_or(value)));
                }
                Op::Caught(error) => self.get(*error).as_opaque().map(fault::caught).unwrap_or_default(),
                Op::Fail(error) => return Err(error.clone()),
            };
            match self.registers.get_mut(*to as usize) {
                Some(register) => register.set(value),
                None if *to == RETURN => return Ok(value),
                None => value.discard(),
            }
        }
    }

    #[inline(always)]
    pub fn get(&self, operand: Operand) -> &Value {
        match operand {
            Operand::Register(register) | Operand::Last(register) => &self.registers[register as usize],
            Operand::Constant(index) => &self.code.constants[index as usize],
            Operand::Capture(index) => &self.captures[index as usize],
        }
    }

    #[inline(always)]
    pub fn take(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Last(register) => mem::take(&mut self.registers[register as usize]),
            _ => self.get(operand).clone(),
        }
    }

    /// Lets go of an operand that was only looked at, so that it is no longer a holder of its value.
    #[inline(always)]
    pub fn release(&mut self, operand: Operand) {
        if let Operand::Last(register) = operand {
            self.registers[register as usize].set(Value::Unit);
        }
    }

    #[inline(always)]
    fn read<T>(&mut self, operand: Operand, look: impl FnOnce(&Self, &Value) -> Result<T>) -> Result<T> {
        let output = look(self, self.get(operand))?;
        self.release(operand);
        Ok(output)
    }

    #[inline(always)]
    fn take_all(&mut self, operands: &[Operand]) -> smallvec::SmallVec<[Value; 2]> {
        match operands {
            [] => Default::default(),
            [one] => smallvec::SmallVec::from_buf_and_len([self.take(*one), Value::Unit], 1),
            [one, two] => smallvec::SmallVec::from_buf([self.take(*one), self.take(*two)]),
            _ => operands.iter().map(|operand| self.take(*operand)).collect(),
        }
    }

    #[inline(always)]
    fn binary(&mut self, operator: Operator, left: Operand, right: Operand) -> Result<Value> {
        if let (Value::Int(a), Value::Int(b)) = (self.get(left), self.get(right))
            && let Some(int) = operator.on_ints(*a, *b)
        {
            return Ok(Value::Int(int));
        }
        self.other_binary(operator, left, right)
    }

    #[inline(never)]
    fn other_binary(&mut self, operator: Operator, left: Operand, right: Operand) -> Result<Value> {
        let mut value = self.take(left);
        self.read(right, |_, right| operator.apply(&mut value, right)).map(|()| value)
    }

    #[inline(always)]
    fn update(&mut self, register: Register, operator: Operator, value: Operand) -> Result<()> {
        if let (Value::Int(a), Value::Int(b)) = (&self.registers[register as usize], self.get(value))
            && let Some(int) = operator.on_ints(*a, *b)
        {
            self.registers[register as usize].set(Value::Int(int));
            return Ok(());
        }
        let value = self.take(value);
        operator.assign(&mut self.registers[register as usize], &value)
    }

    #[inline(always)]
    fn compare(&mut self, comparison: Comparison, left: Operand, right: Operand) -> Result<bool> {
        match (self.get(left), self.get(right)) {
            (Value::Int(a), Value::Int(b)) => Ok(comparison.holds_for(a.cmp(b))),
            (a, b) => {
                let holds = comparison.apply(a, b)?;
                self.release(left);
                self.release(right);
                Ok(holds)
            }
        }
    }

    #[inline(always)]
    fn index(&mut self, from: Operand, key: Operand) -> Result<Value> {
        let value = self.read(key, |frame, key| access::get(frame.get(from), key))?;
        self.release(from);
        Ok(value)
    }

    #[inline(never)]
    fn array(&mut self, items: &[Operand]) -> Value {
        items.iter().map(|item| self.take(*item)).collect()
    }

    #[inline(never)]
    fn text(&mut self, parts: &[Operand]) -> Result<Value> {
        // So that `` text = `${text}…` `` adds to the string in place.
        let (mut joined, rest) = match parts {
            [first @ Operand::Last(_), rest @ ..] if matches!(self.get(*first), Value::Str(_)) => {
                (self.take(*first), rest)
            }
            _ => (Str::default().into(), parts),
        };
        let write = |out: &mut _| rest.iter().try_for_each(|part| self.read(*part, |_, part| text::write(part, out)));
        joined.str_mut().append(write).map(|()| joined)
    }

    /// The state of a loop is what it goes through and a position, or else an end and the next integer.
    #[inline(never)]
    fn iterate(&mut self, state: usize, items: Operand) -> Result<()> {
        let items = self.take(items);
        let (source, position) = match (items.as_opaque::<Range>(), items.kind()) {
            (Some(range), _) if let (1, Ok(end)) = (range.step, i64::try_from(range.end)) => (end.into(), range.start),
            (Some(_), _) | (_, Kind::Array) => (items, 0),
            (_, Kind::Str) => (items.to_str().into(), 0),
            (_, kind) => {
                let message = match kind {
                    Kind::Observable => {
                        "`for` cannot wait for an observable: add `.to_list().await`, or use `map`".into()
                    }
                    _ => format!(
                        "`for` cannot go through a value of type `{}`; for a map, use `.keys()`",
                        items.type_name()
                    ),
                };
                return Err(fault::named("ErrorFor", message));
            }
        };
        (self.registers[state], self.registers[state + 1]) = (source, Value::Int(position));
        Ok(())
    }

    #[inline(always)]
    fn next_item(&mut self, state: usize) -> Option<Value> {
        let [source, Value::Int(position), ..] = &mut self.registers[state..] else { return None };
        let (item, step) = match &*source {
            Value::Int(end) => ((*position < *end).then_some(Value::Int(*position))?, 1),
            Value::Str(text) => text[*position as usize..].chars().next().map(|char| (char.into(), char.len_utf8()))?,
            _ if let Some(items) = source.as_array() => (items.get(*position as usize)?, 1),
            _ => (source.as_opaque::<Range>()?.get(*position as u64)?.into(), 1),
        };
        *position += step as i64;
        Some(item)
    }
}
