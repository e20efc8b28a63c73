//! Regular expressions that never backtrack.

use std::{cell::RefCell, rc::Rc};

use quick_cache::unsync::Cache;
use regex::{Regex, RegexBuilder};
use regex_syntax::ast::{self, Ast, RepetitionKind, RepetitionRange};

use super::{Args, Library};
use crate::{Result, Value, scope::budget};

const LONGEST_PATTERN: usize = 1024;
const LARGEST_PROGRAM: usize = 4 << 20;
const LARGEST_AUTOMATON: usize = 512 << 10;
const PATTERNS_KEPT: usize = 32;
/// One search cannot be interrupted, and at worst takes a step for each byte and each position of
/// the pattern. This many take a fraction of a second.
const MOST_STEPS: usize = 1 << 24;

struct Pattern {
    regex: Regex,
    steps_per_byte: usize,
}

thread_local! {
    static COMPILED: RefCell<Cache<String, Rc<Pattern>>> = RefCell::new(Cache::new(PATTERNS_KEPT));
}

pub(super) fn define(library: &mut Library) {
    library.pure("regex_matches(text: string, pattern: string) -> bool", "Whether it matches anywhere.", |args| {
        search(args, |regex, text| Ok(regex.is_match(text).into()))
    });
    library.pure("regex_find(text: string, pattern: string) -> string", "The first match, or `()`.", |args| {
        search(args, |regex, text| regex.find(text).map_or(Ok(Value::Unit), |found| copy(found.as_str())))
    });
    library.pure("regex_find_all(text: string, pattern: string) -> array", "All matches.", |args| {
        search(args, |regex, text| copy_all(regex.find_iter(text).map(|found| found.as_str()), text))
    });
    library.pure(
        "regex_captures(text: string, pattern: string) -> array",
        "The first match followed by its groups, or `()`. A group that took no part is `()`.",
        |args| {
            search(args, |regex, text| {
                let Some(groups) = regex.captures(text) else { return Ok(Value::Unit) };
                groups.iter().map(|group| group.map_or(Ok(Value::Unit), |group| copy(group.as_str()))).collect()
            })
        },
    );
    library.pure("regex_split(text: string, pattern: string) -> array", "The parts between matches.", |args| {
        search(args, |regex, text| copy_all(regex.split(text), text))
    });
    library.pure(
        "regex_replace(text: string, pattern: string, replacement: string) -> string",
        "Replaces all matches. `$1` and `$name` stand for groups, and `$$` for a dollar sign.",
        |args| search(args, |regex, text| replace(regex, text, &args.str(2)?)),
    );
}

fn search(args: Args<'_>, run: impl FnOnce(&Regex, &str) -> Result<Value>) -> Result<Value> {
    let (text, pattern) = (args.str(0)?, compiled(args)?);
    let steps = text.len().saturating_mul(pattern.steps_per_byte);
    if steps > MOST_STEPS {
        let most = MOST_STEPS / pattern.steps_per_byte;
        return Err(args.error(format_args!("this pattern can search {most} bytes at most, not {}", text.len())));
    }
    budget::spend(steps / 8)?;
    run(&pattern.regex, &text)
}

fn compiled(args: Args<'_>) -> Result<Rc<Pattern>> {
    let source = args.str(1)?;
    if source.len() > LONGEST_PATTERN {
        return Err(args.error(format_args!("a pattern may have {LONGEST_PATTERN} bytes at most")));
    }
    if let Some(pattern) = COMPILED.with_borrow(|cache| cache.get(&*source).cloned()) {
        return Ok(pattern);
    }
    let tree = ast::parse::Parser::new().parse(&source).map_err(|problem| args.error(problem))?;
    let regex = RegexBuilder::new(&source).size_limit(LARGEST_PROGRAM).dfa_size_limit(LARGEST_AUTOMATON).build();
    // Compiling takes long enough that the clock must be looked at.
    budget::spend(usize::MAX)?;
    let regex = regex.map_err(|problem| args.error(problem))?;
    // Each step carries every group along.
    let steps_per_byte = positions(&tree).saturating_mul(1 + regex.captures_len() / 8);
    let pattern = Rc::new(Pattern { regex, steps_per_byte });
    COMPILED.with_borrow_mut(|cache| cache.insert(source.into_owned(), pattern.clone()));
    Ok(pattern)
}

/// How many places of a pattern a search can be at, all at once.
fn positions(tree: &Ast) -> usize {
    let sum = |trees: &[Ast]| trees.iter().map(positions).fold(0, usize::saturating_add);
    match tree {
        Ast::Concat(parts) => sum(&parts.asts),
        Ast::Alternation(choices) => sum(&choices.asts),
        Ast::Group(group) => positions(&group.ast).saturating_add(1),
        Ast::Repetition(repeated) => positions(&repeated.ast).saturating_mul(match repeated.op.kind {
            RepetitionKind::Range(
                RepetitionRange::Exactly(times) | RepetitionRange::AtLeast(times) | RepetitionRange::Bounded(_, times),
            ) => times.max(1) as usize,
            _ => 1,
        }),
        _ => 1,
    }
}

fn copy(part: &str) -> Result<Value> {
    budget::reserve(part.len())?;
    Ok(part.into())
}

fn copy_all<'a>(parts: impl Iterator<Item = &'a str>, text: &str) -> Result<Value> {
    parts.map(|part| count_search(text).and_then(|()| copy(part))).collect()
}

/// Finding one more match may have read all of the text again.
fn count_search(text: &str) -> Result<()> {
    budget::spend(1 + text.len() / 8)
}

fn replace(regex: &Regex, text: &str, replacement: &str) -> Result<Value> {
    let (mut out, mut done) = (String::new(), 0);
    let references = replacement.matches('$').count();
    for groups in regex.captures_iter(text) {
        let found = groups.get_match();
        count_search(text)?;
        budget::reserve(found.len().saturating_mul(references).saturating_add(replacement.len()))?;
        out.push_str(&text[done..found.start()]);
        groups.expand(replacement, &mut out);
        done = found.end();
    }
    out.push_str(&text[done..]);
    copy(&out)
}
