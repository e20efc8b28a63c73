//! The library's functions whose results depend on more than a signature can say, such as a key's name.

use std::rc::Rc;

use super::{
    Inferrer,
    access::{gathered, part_of, with_part},
    calls::Called,
    operators::{arithmetic, sum},
    types::{Field, Listing, Type},
};
use crate::script::{
    library::{HostFn, read_shape},
    tree::Position,
};

impl Inferrer<'_> {
    /// `None` leaves it to the signature.
    pub fn by_rule(&mut self, function: &'static HostFn, args: &[Type], at: Position) -> Option<Called> {
        let result = match (function.name, function.receiver(), args) {
            (_, Some("map"), [map, rest @ ..]) => return self.of_map(function.name, map, rest),
            ("validate", _, [value, shape]) => self.validate(value, shape, at),
            ("shape", _, [base, keywords]) => {
                let narrowed = function.call(&mut [base.to_value()?, keywords.to_value()?], &self.patterns);
                self.check_shape(narrowed.as_ref().err().map(|error| &*error.message), at);
                narrowed.map(|shape| Type::of_value(&shape)).unwrap_or_default()
            }
            ("all", None, [whole]) => Type::observable(gathered(whole), false),
            ("zip" | "combine_latest", None, _) => self.zip(args),
            ("detach", _, [flow]) => match flow {
                Type::Function(id, _) => {
                    let (item, may_be_empty) = self.call_value(flow, &[]).emitted(self.tree.functions[*id].waits);
                    Type::observable(item, may_be_empty)
                }
                Type::Observable(..) => flow.clone(),
                _ => return None,
            },
            ("type_of", _, [value]) => {
                // A range may be "range" or "range=".
                let certain_name = |it: &Type| it.name().filter(|name| *name != "range");
                let names = Vec::from_iter(value.alternatives().iter().map(certain_name));
                Type::Str(names.first()?.filter(|first| names.iter().all(|name| *name == Some(first))).map(Rc::from))
            }
            ("to_upper" | "to_lower", _, [Type::Other("char")]) => args[0].clone(),
            ("to_upper" | "to_lower", _, [Type::Unknown]) => Type::STR.or(&Type::Other("char")),
            ("abs", _, [number]) => arithmetic(number, &Type::INT),
            ("min" | "max", _, [left, right]) => arithmetic(left, right),
            ("sum", _, [numbers]) => arithmetic(&numbers.items(), &Type::INT).or(&Type::INT),
            ("range", ..) if args.iter().flat_map(Type::alternatives).any(|it| it.name() != Some("i64")) => {
                Type::Unknown
            }
            ("curry", ..) => {
                args.iter().for_each(|arg| self.escape(arg));
                Type::Unknown
            }
            _ => self.of_response(function, args)?,
        };
        Some(result.into())
    }

    fn of_map(&mut self, name: &str, map: &Type, args: &[Type]) -> Option<Called> {
        let [Type::Map(record)] = &map.alternatives()[..] else { return None };
        let changed = |new: Type| Called { result: Type::Unit, receiver: Some(new) };
        let mut copy = (**record).clone();
        let keys = match args {
            [Type::Tuple(keys)] => keys.iter().map(Type::as_text).collect::<Option<Vec<_>>>(),
            [key] => key.as_text().map(|key| vec![key]),
            _ => None,
        };
        match (name, args, keys) {
            ("get", [key], _) => return Some(self.read(map, key, &mut |_, it| part_of(&it, key)).into()),
            ("set", [key, value], _) => return Some(changed(with_part(map, std::slice::from_ref(key), value))),
            ("mixin", [other], _) => return Some(changed(sum(map, other))),
            ("fill_with", [other], _) => return Some(changed(sum(other, map))),
            ("pick", _, Some(keys)) => {
                let unlisted = Field { value: record.others.clone(), is_required: false };
                let picked =
                    keys.into_iter().map(|key| (key.clone(), record.fields.get(key).unwrap_or(&unlisted).clone()));
                copy.fields = picked.filter(|(_, field)| field.value != Type::Never).collect();
                copy.others = Type::Never;
            }
            ("omit" | "remove", _, Some(keys)) => copy.fields.retain(|key, _| !keys.contains(&key)),
            ("pick" | "omit" | "remove", ..) => copy.fields.values_mut().for_each(|field| field.is_required = false),
            ("compact", ..) => {
                for field in copy.fields.values_mut().filter(|field| field.value.may_be_unit()) {
                    *field = Field { value: field.value.without_unit(), is_required: false };
                }
            }
            _ => return None,
        }
        if name == "remove" {
            // Reading a key that was removed, to see that it is gone, is no mistake.
            copy.listing = Listing::None;
            return Some(Called { result: part_of(&Type::Map(record.clone()), &args[0]), receiver: Some(copy.into()) });
        }
        Some(Type::from(copy).into())
    }

    fn validate(&mut self, value: &Type, shape: &Type, at: Position) -> Type {
        self.demands.statuses.insert(422);
        let Some(shape) = shape.to_value().map(|shape| read_shape(&shape)) else { return Type::Unknown };
        self.check_shape(shape.as_ref().err().map(String::as_str), at);
        let Ok(shape) = shape else { return Type::Unknown };
        self.demand(value, &shape);
        Type::validated(&shape)
    }

    fn zip(&mut self, args: &[Type]) -> Type {
        let (inputs, combine) = match args.split_last() {
            Some((last, inputs)) if last.name() == Some("Fn") => (inputs, Some(last)),
            _ => (args, None),
        };
        let is_observable = |input: &Type| matches!(input, Type::Observable(..));
        let inputs = match inputs {
            [Type::Tuple(all)] if all.iter().any(is_observable) => all,
            [Type::Array(all)] if is_observable(all) && combine.is_none() => {
                return Type::observable(Type::array(all.emitted(false).0), true);
            }
            // A lone array may hold the inputs, and the last argument may be a closure.
            [.., last] if !is_observable(last) && (inputs.len() == 1 || combine.is_none()) => {
                args.iter().for_each(|arg| self.escape(arg));
                return Type::observable(Type::Unknown, true);
            }
            _ => inputs,
        };
        let (items, doubts): (Vec<_>, Vec<_>) = inputs.iter().map(|input| input.emitted(false)).unzip();
        let item =
            combine.map_or_else(|| Type::Tuple(items.clone().into()), |combine| self.call_value(combine, &items));
        Type::observable(item, doubts.contains(&true))
    }
}
