//! What only tests may call.

use super::{
    compare::{are_equal, diff, show},
    request::TestRequest,
    session::{Session, advance},
    timeline::timeline,
};
use crate::{
    Error, Result, Value,
    script::library::{Args, Library, Topic},
};

inventory::submit!(Topic { rank: 30, title: "Testing", define });

fn define(library: &mut Library) {
    library.test("mock(call: string, answer: any)", "Answers a backend call with a closure or a value.", |args| {
        Session::current()?.mock(&args.str(0)?, [args.value(1).clone()].into()).map(Value::from)
    });
    library.test("mock_sequence(call: string, answers: array)", "Answers successive calls in turn.", |args| {
        if args.array(1)?.is_empty() {
            return Err(args.error("it needs at least one answer"));
        }
        Session::current()?.mock(&args.str(0)?, args.array(1)?.iter().collect()).map(Value::from)
    });
    library.test("calls(call: string) -> array", "The arguments of each such call so far.", |args| {
        Session::current()?.calls(&args.str(0)?)
    });
    library.test(
        "request(method: string, path: string, options?: map) -> map",
        "Sends a request, with any of `#{ headers, body, claims, client_ip, disconnect_at }`.",
        |args| {
            let request = TestRequest::new(&args.str(0)?, &args.str(1)?, args.optional(2, Args::map)?);
            Session::current()?.request(request.map_err(|problem| args.error(problem))?)
        },
    );
    library.test("record(source: observable, until_ms?: int) -> array", "Its signals, with their times.", |args| {
        Session::current()?.record(&args.observable(0)?, args.optional(1, Args::millis)?)
    });
    library.test("items(source: observable) -> array", "All its items. Its error is raised.", |args| {
        Session::current()?.items(args.observable(0)?)
    });
    library.test("timeline(events: array) -> observable", "The inverse of `record`.", |args| {
        Ok(timeline(args.array(0)?).map_err(|problem| args.error(problem))?.into())
    });
    library.test("advance(ms: int)", "Lets that much virtual time pass.", |args| {
        Session::current()?.wait("`advance`", advance(args.millis(0)?)).map(Value::from)
    });
    define_assertions(library);
}

fn define_assertions(library: &mut Library) {
    library.test("assert(condition: bool, note?: string)", "Fails the test unless it is true.", |args| {
        match args.value(0).as_bool() {
            Some(true) => Ok(Value::Unit),
            Some(false) => fail(args, 1, ""),
            None => fail(args, 1, &format!("the condition is {}, not true or false", show(args.value(0))?)),
        }
    });
    library.test("assert_eq(actual: any, expected: any, note?: string)", "Fails the test if they differ.", |args| {
        match are_equal(args.value(0), args.value(1))? {
            true => Ok(Value::Unit),
            false => fail(args, 2, &diff(args.value(1), args.value(0))?),
        }
    });
    library.test("assert_ne(actual: any, other: any, note?: string)", "Fails the test if they are equal.", |args| {
        match are_equal(args.value(0), args.value(1))? {
            true => fail(args, 2, &format!("both are {}", show(args.value(0))?)),
            false => Ok(Value::Unit),
        }
    });
    library.test(
        "assert_fails(run: AsyncFn) -> error",
        "Calls the closure, and gives the error that it must raise.",
        |args| match Session::current()?.outcome(&args.func(0, 0)?) {
            Ok(returned) => fail(args, 1, &format!("the closure returned {}", show(&returned)?)),
            Err(error) => Ok(error.into()),
        },
    );
}

/// `note` is the place of the optional argument that says what was expected.
fn fail(args: Args<'_>, note: usize, details: &str) -> Result<Value> {
    let note = args.value(note).scalar_text().map(|note| format!(": {note}")).unwrap_or_default();
    let message = format!("`{}` failed{note}\n{details}", args.function.name);
    Err(Session::current()?.fail(Error::script(message.trim_end()).with(|error| error.is_thrown = true)))
}
