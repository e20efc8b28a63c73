//! Whole programs, generated from the forms in `forms.txt`, must behave as they do on stock Rhai.
//!
//! For a longer search, set `WEFT_PROGRAMS_SECONDS`, and `WEFT_PROGRAMS_SEED` to start elsewhere.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use fastrand::Rng;

use super::stock::{self, Stock, Verdict};

pub const DOCUMENT: &str = r#"{"n":2,"neg":-3,"f":2.5,"e":1e2,"s":" Zoë \"a\" b,c","word":"abc","t":true,"none":null,
    "ints":[3,1,2,1,8],"empty":[],"words":["b","a","é","ab"],"floats":[2.5,-0.5,1.0],"grid":[[2],[1,0]],
    "rows":[{"k":"b","n":2,"tags":[1]},{"k":"a","n":1,"tags":[]},{"n":2,"k":"c","tags":[4,5]}],"m":{"z":1,"a":5,"b":7},
    "long":"é123456789 123456789 123456789 123456789 12345é789 123456789 123456789 123456789 123456789 123456789 123456789 123456789 123456789 12345678é"}"#;

/// A letter for each type of value. See `forms.txt`.
const TYPES: &str = "ifbscawmrg";

/// The lines of `forms.txt` under each heading.
fn forms() -> BTreeMap<&'static str, Vec<&'static str>> {
    let sections = include_str!("forms.txt").split("\n== ").skip(1);
    let section = |text: &'static str| {
        let mut lines = text.lines().filter(|line| !line.is_empty());
        (lines.next().unwrap().split(':').next().unwrap(), lines.collect())
    };
    sections.map(section).collect()
}

#[derive(Clone, Default)]
struct Context {
    /// The types and names of the variables in scope.
    variables: Vec<(char, String)>,
    is_in_loop: bool,
    is_in_closure: bool,
    /// How many of the helper functions it may call.
    helpers: usize,
}

struct Generator<'a> {
    forms: &'a BTreeMap<&'static str, Vec<&'static str>>,
    random: Rng,
    /// It sometimes gives a value of the wrong type. It then has no `try`, which would hide a documented difference.
    is_wild: bool,
    names: usize,
    used: BTreeSet<&'static str>,
}

impl Generator<'_> {
    fn program(&mut self) -> String {
        let mut source = self.forms["functions"].join("\n");
        let mut context = Context::default();
        for helper in 0..2 {
            let mut inner = Context {
                variables: vec![('i', "n".into()), ('a', "list".into())],
                helpers: helper,
                ..context.clone()
            };
            let body = format!("{}{}", self.fill("%P", 0, &mut inner), self.statements(2, 2, &mut inner));
            source += &format!("\nfn helper{helper}(d, n, list) {{\n{body}{}\n}}", self.fill("$a", 2, &mut inner));
        }
        context.helpers = 2;
        let mut body = self.fill("%P", 0, &mut context);
        for kind in TYPES.chars() {
            body += &self.declaration(kind, 0, &mut context);
        }
        let count = self.random.usize(1..7);
        body += &self.statements(count, 3, &mut context);
        // Leaving some out lets their last uses move them.
        let kept = context.variables.iter().filter(|_| self.random.u8(..4) > 0).map(|(_, name)| name.as_str());
        format!("{source}\nfn main(d) {{\n{body}[{}, d]\n}}", kept.collect::<Vec<_>>().join(", "))
    }

    fn statements(&mut self, count: usize, depth: usize, context: &mut Context) -> String {
        let statement = |_| match self.random.u8(..12) {
            0 | 1 => {
                let kind = self.any_type();
                self.declaration(kind, depth, context)
            }
            2 if context.is_in_loop => self.form("in a loop", depth, context) + "\n",
            3 if !self.is_wild && depth > 0 => self.form("try", depth, context) + "\n",
            4..=6 if depth > 0 => self.form("control", depth, context) + "\n",
            _ => self.form("statement", depth.min(2), context) + "\n",
        };
        (0..count).map(statement).collect()
    }

    fn declaration(&mut self, kind: char, depth: usize, context: &mut Context) -> String {
        let value = self.expression(kind, depth, context);
        format!("let {} = {value};\n", self.declare(kind, context))
    }

    /// Sometimes it shadows a variable.
    fn declare(&mut self, kind: char, context: &mut Context) -> String {
        self.names += 1;
        let shadowed = self.variable(kind, context).filter(|_| self.random.u8(..5) == 0 && !context.is_in_closure);
        let name = shadowed.unwrap_or(format!("{kind}_{}", self.names));
        context.variables.push((kind, name.clone()));
        name
    }

    fn variable(&mut self, kind: char, context: &Context) -> Option<String> {
        let fitting: Vec<_> = context.variables.iter().filter(|(known, _)| *known == kind).collect();
        self.random.choice(fitting).map(|(_, name)| name.clone())
    }

    fn any_type(&mut self) -> char {
        char::from(TYPES.as_bytes()[self.random.usize(..TYPES.len())])
    }

    fn expression(&mut self, kind: char, depth: usize, context: &mut Context) -> String {
        let kind = if kind == 'x' || (self.is_wild && self.random.u8(..40) == 0) { self.any_type() } else { kind };
        if depth > 0 && self.random.u8(..4) > 0 {
            let (heading, mut inner) = (if self.random.u8(..10) == 0 { 'T' } else { kind }, context.clone());
            let form = self.pick(&heading.to_string(), context).replace("$T", &format!("${kind}"));
            return format!("({})", self.fill(&form, depth - 1, &mut inner));
        }
        let variable = self.variable(kind, context).filter(|_| self.random.u8(..3) > 0);
        variable.unwrap_or_else(|| {
            let leaves: Vec<_> =
                self.forms[&*format!("{kind} leaves")].iter().flat_map(|line| line.split("  ")).collect();
            let usable = leaves.into_iter().filter(|leaf| !(context.is_in_closure && leaf.contains("d.")));
            self.random.choice(usable.collect::<Vec<_>>()).unwrap().into()
        })
    }

    fn form(&mut self, heading: &str, depth: usize, context: &Context) -> String {
        let form = self.pick(heading, context);
        self.fill(form, depth.saturating_sub(1), &mut context.clone())
    }

    /// A form whose variables exist here.
    fn pick(&mut self, heading: &str, context: &Context) -> &'static str {
        let has = |kind: &str| context.variables.iter().any(|(known, _)| kind.starts_with(*known));
        let fits = |form: &&&str| {
            form.split('@').skip(1).all(has)
                && (!form.contains("%H") || context.helpers > 0)
                && !(context.is_in_closure && (form.contains("d.") || form.contains("(d,")))
        };
        let fitting: Vec<_> = self.forms[heading].iter().filter(fits).collect();
        let form = self.random.choice(fitting).map_or("()", |form| *form);
        self.used.insert(form);
        form
    }

    fn fill(&mut self, form: &str, depth: usize, context: &mut Context) -> String {
        let (mut out, mut chars, mut named, mut outside) =
            (String::new(), form.chars().peekable(), String::new(), vec![]);
        while let Some(char) = chars.next() {
            let mut hole = || chars.next_if(char::is_ascii_alphabetic);
            match char {
                '$' if let Some(kind) = hole() => out += &self.expression(kind, depth, context),
                '@' if let Some(kind) = hole() => {
                    named = self.variable(kind, context).unwrap_or("d".into());
                    out += &named;
                }
                '&' if let Some(kind) = hole() => out += &self.declare(kind, context),
                '%' if let Some(what) = hole() => match what {
                    'V' => out += &named,
                    'H' => out += &format!("helper{}", self.random.usize(..context.helpers)),
                    'P' => out += &self.forms["captured"].join("\n"),
                    _ => {
                        let mut inner = Context { is_in_loop: context.is_in_loop || what == 'L', ..context.clone() };
                        let count = self.random.usize(1..3);
                        out += &format!("{{\n{}}}", self.statements(count, depth, &mut inner));
                    }
                },
                '«' => {
                    outside.push(std::mem::replace(context, Context { is_in_closure: true, ..Context::default() }));
                    out.push('(');
                }
                '»' => {
                    *context = outside.pop().unwrap();
                    out.push(')');
                }
                _ => out.push(char),
            }
        }
        out
    }
}

/// A program whose `main(d)` gives an array of its variables.
pub fn generated(seed: u64) -> String {
    let (forms, random) = (forms(), Rng::with_seed(seed));
    Generator { forms: &forms, random, is_wild: false, names: 0, used: BTreeSet::new() }.program()
}

#[test]
fn generated_programs_agree_with_stock_rhai() {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (first, seconds, began) =
        (setting("WEFT_PROGRAMS_SEED").unwrap_or(0), setting("WEFT_PROGRAMS_SECONDS"), Instant::now());
    let (forms, stock) = (forms(), Stock::new(DOCUMENT));
    let (mut verdicts, mut covered, mut differences) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
    for seed in
        (first..).take_while(|seed| seconds.map_or(seed - first < 2500, |most| began.elapsed().as_secs() < most))
    {
        let (random, is_wild) = (Rng::with_seed(seed), seed % 3 == 0);
        let mut generator = Generator { forms: &forms, random, is_wild, names: 0, used: BTreeSet::new() };
        match stock.compare(&generator.program()) {
            Ok(verdict) => {
                *verdicts.entry(verdict).or_insert(0) += 1;
                covered.extend(generator.used.into_iter().filter(|_| verdict == Verdict::SameValue));
            }
            Err(difference) => {
                // A long search shows what it finds as it goes.
                println!("seed {seed} differs\n{difference}");
                differences.push(seed);
            }
        }
    }
    let is_drawn = |heading: &&str| !heading.ends_with("leaves") && !matches!(*heading, "functions" | "captured");
    let all = forms.iter().filter(|(heading, _)| is_drawn(heading)).flat_map(|(_, forms)| forms);
    let (met, missed): (Vec<&str>, Vec<&str>) = all.partition(|form| covered.contains(**form));
    println!("{verdicts:?}, with {} forms in programs that gave a value", met.len());
    assert!(differences.is_empty(), "the programs of these seeds differ: {differences:?}");
    assert!(missed.is_empty(), "never in a program that gave a value: {missed:#?}");
    let share = |verdict| verdicts.get(&verdict).unwrap_or(&0) * 100 / verdicts.values().sum::<usize>();
    assert!(share(Verdict::SameValue) >= 50 && share(Verdict::BothFail) >= 5, "{verdicts:?} say too little");
}

#[test]
fn every_function_of_rhai_has_a_form() {
    let text = include_str!("forms.txt");
    let is_called =
        |name: &str| [".", " ", "\n", "(", "["].iter().any(|before| text.contains(&format!("{before}{name}(")));
    let lacking: Vec<_> = stock::functions().map(|named| named.name).filter(|name| !is_called(name)).collect();
    assert_eq!(lacking, [""; 0]);
}
