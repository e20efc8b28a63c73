//! Advice for those who come from JavaScript, RxJS, RxJava or Reactor.

use rhai::ParseErrorType;

use super::source::is_word;

/// Other libraries' names, and what to write instead.
const FOREIGN_NAMES: &[(&str, &str)] = &[
    ("mergeMap mergeAll flatMapMany flatMapIterable", "`flat_map`"),
    ("flatMapSequential concatMapEager", "`flat_map_ordered`"),
    ("catchError onErrorResumeNext", "`on_error_resume` or `on_error_return`"),
    ("onErrorReturnItem", "`on_error_return`"),
    ("forkJoin", "`all(#{ name: observable, … })`"),
    ("of", "`just(value)`, or `from([…])` for several"),
    ("fromIterable fromArray", "`from([…])`"),
    ("throwError", "`error(message)`"),
    ("tap", "`do_on_next`"),
    ("finalize", "`do_finally`"),
    ("toArray collectList collect", "`to_list`"),
    ("debounceTime", "`debounce`"),
    ("throttleTime throttleFirst", "`throttle`"),
    ("sampleTime", "`sample`"),
    ("bufferCount", "`buffer`"),
    ("windowCount", "`window`"),
    ("shareReplay", "`cache`"),
    ("zipWith", "`zip(a, b, |x, y| …)`"),
    ("amb raceWith", "`race(a, b)`"),
    ("then", "`map` or `flat_map`"),
    ("length size", "`len`"),
    ("includes", "`contains`"),
    ("every", "`all`"),
    ("any", "`some`"),
    ("padStart", "`pad_start`"),
    ("toFixed", "`to_fixed`"),
    ("replaceAll", "`replaced`"),
    ("toReversed", "`reversed`"),
    ("unique uniq", "`distinct`"),
    ("items iter", "`entries()`, `keys()` or `values()` on a map; an array needs nothing"),
    ("has hasOwnProperty contains_key", "`contains`, or `\"key\" in map`"),
    ("flat flatten", "`flat_map(|x| x)`"),
    ("findIndex position", "`index_of`"),
    ("toSorted sort_by_key", "`sorted()` or `sorted_by(|x| key)`"),
    ("unwrap_or or_else", "`value ?? other`"),
    ("ceil", "`ceiling`"),
    ("slice", "`take`, `skip` or `extract`"),
    ("toUpperCase to_uppercase", "`to_upper`"),
    ("toLowerCase to_lowercase", "`to_lower`"),
    ("substring", "`sub_string`"),
    ("stringify", "`to_json`"),
    ("print debug println console", "`log::info(…)`"),
    ("sleep setTimeout", "`timer(ms)` or `.delay(ms)`"),
    ("timestamp Date", "`now()`"),
    ("undefined null nil None", "`()`"),
    ("fetch", "a call that `weft.toml` names, such as `videos::get(id)`"),
];

const FOREIGN_IDEAS: &[(&str, &str)] = &[
    ("pipe", "operators are methods: `source.map(…).filter(…)`"),
    ("subscribe block", "return the observable and the host subscribes, or `.await` it; `.detach()` starts one now"),
    ("subscribeOn observeOn publishOn", "scripts do not choose threads: calls run concurrently as it is"),
    ("eval", "scripts cannot run text as code"),
];

/// For a function or variable that does not exist.
pub fn for_name(name: &str) -> Option<String> {
    let fold = |name: &str| name.replace('_', "").to_lowercase();
    let find = |table: &[(&str, &'static str)]| {
        table.iter().find(|(names, _)| names.split(' ').any(|known| fold(known) == fold(name))).map(|row| row.1)
    };
    find(FOREIGN_NAMES).map(|ours| format!("use {ours}")).or_else(|| find(FOREIGN_IDEAS).map(String::from))
}

/// For a syntax error between the texts `before` and `after`.
pub fn for_syntax(error: &ParseErrorType, before: &str, after: &str) -> Option<String> {
    let (before, after) = (before.trim_end(), after.trim_start());
    let word = &after[..after.find(|char| !is_word(char)).unwrap_or(after.len())];
    let before_key = before.trim_end_matches(|char| is_word(char) || char == '"').trim_end();
    let opens_block = |text: &str| text.ends_with('{') && !text.ends_with("#{");
    let rest_of_line = after.lines().next().unwrap_or("");
    let advice = match word {
        _ if matches!(error, ParseErrorType::ExprTooDeep) => "split it up with `let` or with functions",
        _ if matches!(error, ParseErrorType::DuplicatedProperty(_)) => return None,
        "_" => "a name needs a letter: write `|_x|` for a parameter that is not used",
        _ if !word.is_empty() && before.ends_with('.') && !before.ends_with("..") => {
            let read = format!("`{word}` is a reserved word: read such a field as `[\"{word}\"]`");
            return for_name(word).or_else(|| for_name(&format!("{word}Error"))).or(Some(read));
        }
        _ if !word.is_empty() && after[word.len()..].trim_start().starts_with(':') => {
            return Some(format!("`{word}` is a reserved word: as a key, write it `\"{word}\"`"));
        }
        "null" | "nil" => "write `()`",
        "try" => "`try` is a statement: set a variable in it, or `return` from it",
        "var" => "write `let`",
        "await" => "it goes after the value: `videos::get(id).await`",
        "async" => "leave it out: any function may use `.await`",
        _ if after.starts_with(':') && opens_block(before_key) => "a map starts with `#`: `#{ id: 1 }`",
        _ if after.starts_with("===") || after.starts_with("!==") => "write `==` or `!=`",
        _ if after.starts_with("++") || after.starts_with("--") => "write `+= 1` or `-= 1`",
        _ if after.starts_with("...") => "there is no spread: join arrays or maps with `+`",
        _ if after.starts_with('?') => "write `if condition { a } else { b }`",
        _ if after.starts_with(['[', '{']) && ["let", "const", "|"].iter().any(|end| before.ends_with(end)) => {
            "there is no destructuring: take the whole value, and read `pair[0]` or `item.name`"
        }
        _ if matches!(error, ParseErrorType::MissingToken(token, _) if token == ":")
            && after.starts_with([',', '}']) =>
        {
            "write out the value too: `#{ id: id }`"
        }
        _ if before.ends_with("||") && matches!(error, ParseErrorType::MismatchedType(..)) => {
            "for a default, write `value ?? other`"
        }
        _ if after.starts_with('\'') => "a string takes double quotes",
        _ if before.ends_with("function") || word == "function" => "write `fn name(a, b) { … }`",
        _ if rest_of_line.trim_start_matches(|char| is_word(char) || ", )".contains(char)).starts_with("=>") => {
            "a closure is written `|x| x + 1`, or `|a, b| { … }`"
        }
        _ => return None,
    };
    Some(advice.into())
}
