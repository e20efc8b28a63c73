//! Methods of numbers. Those of floats take an integer too, since backends write 4.0 as `4`.

use std::f64::consts;

use super::{Args, Library};
use crate::{
    Result, Value,
    script::runtime::{compare::order_texts, fault},
    value::Kind,
};

/// Defines each as the method of `f64` that is named beside it.
macro_rules! of_floats {
    ($library:ident -> $returns:literal: $($name:literal $method:ident $doc:literal,)*) => {$(
        $library.pure(concat!($name, "(this: number) -> ", $returns), $doc, |args| Ok(args.number(0)?.$method().into()));
    )*};
}

pub(super) fn define(library: &mut Library) {
    library.pure("abs(this: number) -> number", "It without its sign.", |args| match args.value(0) {
        Value::Int(int) => {
            int.checked_abs().map(Value::Int).ok_or_else(|| fault::arithmetic(format!("Negation overflow: -{int}")))
        }
        _ => Ok(args.number(0)?.abs().into()),
    });
    library.pure("sign(this: number) -> int", "-1, 0 or 1.", |args| {
        let sign = args.number(0)?.partial_cmp(&0.0).ok_or_else(|| fault::arithmetic("Sign of NaN is undefined"))?;
        Ok(Value::Int(sign as i64))
    });
    library.pure("min(this: number | string | char, other: any) -> any", "The lesser of the two.", |args| {
        extreme(args, false)
    });
    library.pure("max(this: number | string | char, other: any) -> any", "The greater of the two.", |args| {
        extreme(args, true)
    });
    define_conversions(library);
    of_floats! { library -> "float":
        "floor" floor "The nearest whole number at or below it.",
        "ceiling" ceil "The nearest whole number at or above it.",
        "round" round "The nearest whole number; a half goes away from zero.",
        "int" trunc "The part before the point.",
        "fraction" fract "The part after the point.",
    }
    library.pure("is_zero(this: number) -> bool", "Whether it is 0.", |args| Ok((args.number(0)? == 0.0).into()));
    library.pure("is_odd(this: int) -> bool", "Whether it is odd.", |args| Ok((args.int(0)? % 2 != 0).into()));
    library.pure("is_even(this: int) -> bool", "Whether it is even.", |args| Ok((args.int(0)? % 2 == 0).into()));
    of_floats! { library -> "bool":
        "is_nan" is_nan "Whether it is no number, as `0.0 / 0.0` is.",
        "is_finite" is_finite "Whether it is neither infinite nor NaN.",
        "is_infinite" is_infinite "Whether it is infinite.",
    }
    define_mathematics(library);
}

fn define_conversions(library: &mut Library) {
    library.pure(
        "to_int(this: number | char) -> int",
        "The part before the point, or a character's code point.",
        |args| match args.value(0) {
            Value::Int(int) => Ok(Value::Int(*int)),
            Value::Char(char) => Ok(Value::Int(u32::from(char.get()).into())),
            _ => match args.number(0)? {
                float if (i64::MIN as f64..i64::MAX as f64).contains(&float) => Ok(Value::Int(float as i64)),
                float => Err(fault::arithmetic(format!("Integer overflow: to_int({float})"))),
            },
        },
    );
    library.pure("to_float(this: number) -> float", "The equal float.", |args| Ok(args.number(0)?.into()));
    library.added().pure(
        "to_fixed(this: number, digits: int) -> string",
        "Its text with that many digits after the point. A half goes away from zero.",
        to_fixed,
    );
    library
        .pure("to_hex(this: int) -> string", "Its digits in base 16.", |args| Ok(format!("{:x}", args.int(0)?).into()));
    library.pure("to_octal(this: int) -> string", "Its digits in base 8.", |args| {
        Ok(format!("{:o}", args.int(0)?).into())
    });
    library.pure("to_binary(this: int) -> string", "Its digits in base 2.", |args| {
        Ok(format!("{:b}", args.int(0)?).into())
    });
}

fn define_mathematics(library: &mut Library) {
    of_floats! { library -> "float":
        "sqrt" sqrt "Its square root.",
        "exp" exp "e to its power.",
        "ln" ln "Its natural logarithm.",
    }
    library.pure("log(this: number, base?: number) -> float", "Its logarithm, to base 10 by default.", |args| {
        let number = args.number(0)?;
        Ok(args.optional(1, Args::number)?.map_or_else(|| number.log10(), |base| number.log(base)).into())
    });
    library.pure("hypot(this: number, other: number) -> float", "The square root of the sum of the squares.", |args| {
        Ok(args.number(0)?.hypot(args.number(1)?).into())
    });
    of_floats! { library -> "float":
        "sin" sin "The sine of an angle in radians.",
        "cos" cos "The cosine.",
        "tan" tan "The tangent.",
        "asin" asin "The angle with this sine.",
        "acos" acos "The angle with this cosine.",
    }
    library.pure(
        "atan(this: number, x?: number) -> float",
        "The angle with this tangent, or that of a point.",
        |args| {
            let y = args.number(0)?;
            Ok(args.optional(1, Args::number)?.map_or_else(|| y.atan(), |x| y.atan2(x)).into())
        },
    );
    of_floats! { library -> "float":
        "sinh" sinh "The hyperbolic sine.",
        "cosh" cosh "The hyperbolic cosine.",
        "tanh" tanh "The hyperbolic tangent.",
        "asinh" asinh "The inverse of `sinh`.",
        "acosh" acosh "The inverse of `cosh`.",
        "atanh" atanh "The inverse of `tanh`.",
        "to_radians" to_radians "An angle in degrees, as radians.",
        "to_degrees" to_degrees "An angle in radians, as degrees.",
    }
    library.pure("PI() -> float", "π.", |_| Ok(consts::PI.into()));
    library.pure("E() -> float", "e.", |_| Ok(consts::E.into()));
}

fn to_fixed(args: Args<'_>) -> Result<Value> {
    let digits = args.count(1).ok().filter(|digits| *digits <= 100).ok_or_else(|| args.wrong(1, "from 0 to 100"))?;
    if let Value::Int(int) = args.value(0) {
        return Ok(format!("{int}{}{}", if digits > 0 { "." } else { "" }, "0".repeat(digits)).into());
    }
    let float = args.number(0)? + 0.0;
    let float = if digits == 0 { float.round() } else { float };
    let mut text = format!("{float:.digits$}");
    // Rust rounds an exact half to the even digit. The digits of a half end in 25 or 75, and only 25 goes down.
    let is_half = (float * 2_f64.powi(digits as i32 + 1)).abs() % 2.0 == 1.0;
    if is_half && text.ends_with('2') {
        text.pop();
        text.push('3');
    }
    Ok(text.into())
}

fn extreme(args: Args<'_>, is_max: bool) -> Result<Value> {
    let (first, second) = (args.value(0), args.value(1));
    let order = match (first.kind(), second.kind()) {
        (Kind::Int, Kind::Int) => first.as_int().cmp(&second.as_int()),
        (Kind::Str, Kind::Str) | (Kind::Char, Kind::Char) => order_texts(first, second)?,
        (Kind::Int | Kind::Float, _) => {
            let (first, second) = (args.number(0)?, args.number(1)?);
            let is_first = if is_max { first >= second } else { first <= second };
            return Ok(if is_first { first } else { second }.into());
        }
        _ => return Err(args.wrong(1, "of the same type as the first")),
    };
    Ok(if order.is_ge() == is_max { first } else { second }.clone())
}
