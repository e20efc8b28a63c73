//! The names that are in scope at a cursor.

use std::ops::Range;

use super::{
    Cursor, Origin, Symbol, SymbolKind, Word,
    members::describe,
    outline::{Declaration, Declared, declarations, variables},
    tokens::{Kind, Token},
};
use crate::{
    script::{
        library::{Class, HostFn, LIBRARY},
        load::{doc_above, import_target},
    },
    service::Call,
};

const KEYWORDS: &str = "let const fn if else switch for in while loop break continue return throw try catch import as \
    private true false";

impl Cursor<'_> {
    /// With a `name`, only those of that name, and in more detail.
    pub(super) fn symbols(&self, word: &Word<'_>, name: Option<&str>) -> Vec<Symbol> {
        let after = self.text()[word.range.end..].trim_start();
        let mut symbols = match &word.before[..] {
            [.., space, colons] if colons.text == "::" => self.within(space.text, name),
            [.., dot] if dot.is_dot() => self.members(word),
            _ if let Some(keys) = self.keys_of_argument(word) => keys,
            _ => self.unqualified(word, name),
        };
        let Some(name) = name else { return symbols };
        let fits = |kind| match kind {
            SymbolKind::Function | SymbolKind::Method => after.starts_with('('),
            SymbolKind::Module => after.starts_with("::"),
            _ => !after.starts_with('(') && !after.starts_with("::"),
        };
        symbols.retain(|symbol| symbol.name == name && (symbol.kind != SymbolKind::Keyword || !symbol.doc.is_empty()));
        if symbols.iter().any(|symbol| fits(symbol.kind)) {
            symbols.retain(|symbol| fits(symbol.kind));
        }
        // A name of the script's own hides the rest.
        if let Some(first) = symbols.first().filter(|symbol| symbol.origin.is_some()) {
            let kind = first.kind;
            symbols.retain(|symbol| symbol.origin.is_some() && symbol.kind == kind);
        }
        symbols
    }

    fn unqualified(&self, word: &Word<'_>, name: Option<&str>) -> Vec<Symbol> {
        let here = Token { kind: Kind::Word, text: &self.text()[word.range.clone()], start: word.range.start };
        // The word may itself declare a variable.
        let before = Vec::from_iter(word.before.iter().copied().chain(name.map(|_| here)));
        let mut symbols = Vec::<Symbol>::new();
        for variable in variables(&before) {
            if symbols.iter().all(|inner| inner.name != variable.text) {
                let shape = (name == Some(variable.text)).then(|| self.shape_of_name(word)).flatten();
                let detail = shape.map_or(variable.text.into(), |shape| format!("{}: {shape}", variable.text));
                let origin = Origin::Script(self.path.into(), variable.range());
                symbols.push(Symbol::new(variable.text, SymbolKind::Variable, detail).from(origin));
            }
        }
        symbols.extend(self.declared_in(self.path));
        for service in self.config.services.iter().map(|service| &*service.name) {
            let symbol = Symbol::new(service, SymbolKind::Module, format!("[services.{service}]"));
            symbols.push(symbol.from(Origin::Config(vec!["services".into(), service.into()])));
        }
        let mut spaces = Vec::from_iter(self.library().filter_map(|function| Some(function.name.split_once("::")?.0)));
        spaces.dedup();
        symbols.extend(spaces.into_iter().chain(["vars", "secrets"]).map(|it| Symbol::new(it, SymbolKind::Module, it)));
        // A method may be called as a function too, but is not offered as one.
        let free = self.library().filter(|it| !it.name.contains("::") && (it.receiver().is_none() || name.is_some()));
        symbols.extend(free.map(of_host_function));
        symbols.extend(KEYWORDS.split(' ').map(|keyword| Symbol::new(keyword, SymbolKind::Keyword, "")));
        symbols
    }

    /// What may follow `space::`.
    fn within(&self, space: &str, name: Option<&str>) -> Vec<Symbol> {
        let own = declarations(self.text());
        let imported = own.iter().filter(|it| it.name.text == space).find_map(|it| self.file_of(it));
        if let Some(path) = imported.or((space == "global").then(|| self.path.into())) {
            return self.declared_in(&path).into_iter().filter(|symbol| symbol.kind != SymbolKind::Module).collect();
        }
        if let Some(service) = self.config.services.service(space) {
            let may_call = |call: &str| self.config.may_call(self.app, space, call);
            let names = service.call_names().filter(|call| name.map_or_else(|| may_call(call), |name| name == *call));
            return names.filter_map(|call| service.call(call)).map(|call| of_call(call)).collect();
        }
        let setting = |name: &String, detail: String| {
            let keys = ["apps", self.app, space, name].map(Into::into).into();
            Symbol::new(name, SymbolKind::Constant, detail).from(Origin::Config(keys))
        };
        match (space, self.config.apps.get(self.app)) {
            ("vars", Some(app)) => app.vars.keys().map(|name| setting(name, format!("vars::{name}"))).collect(),
            ("secrets", Some(app)) => {
                app.secrets.keys().map(|name| setting(name, format!("secrets::{name}"))).collect()
            }
            _ => self
                .library()
                .filter(|it| it.name.split_once("::").is_some_and(|(own, _)| own == space))
                .map(of_host_function)
                .collect(),
        }
    }

    /// The path of an `import`, if the cursor is in one.
    pub(super) fn imported_here(&self) -> Option<(Range<usize>, Vec<Symbol>)> {
        declarations(self.text()).iter().find_map(|declaration| match declaration.what {
            Declared::Import(path) if path.range().contains(&self.at) => {
                Some((path.range(), vec![self.of_declaration(self.path, declaration)]))
            }
            _ => None,
        })
    }

    pub(super) fn library(&self) -> impl Iterator<Item = &'static HostFn> {
        let is_test = self.path.ends_with(".test.rhai");
        LIBRARY.functions.iter().filter(move |function| is_test || function.class != Class::Test)
    }

    fn declared_in(&self, path: &str) -> Vec<Symbol> {
        let all = declarations(self.files.get(path).map_or("", |text| text));
        all.iter().filter(|it| path == self.path || !it.is_private).map(|it| self.of_declaration(path, it)).collect()
    }

    fn of_declaration(&self, path: &str, declaration: &Declaration<'_>) -> Symbol {
        let (text, name) = (&self.files[path], declaration.name);
        let (kind, detail) = match &declaration.what {
            Declared::Function(params) => (SymbolKind::Function, format!("fn {}({})", name.text, params.join(", "))),
            Declared::Constant => {
                (SymbolKind::Constant, format!("const {}", text[name.start..].lines().next().unwrap_or("")))
            }
            Declared::Import(written) => (SymbolKind::Module, format!("import {} as {}", written.text, name.text)),
        };
        let origin = match self.file_of(declaration).filter(|file| self.files.contains_key(file)) {
            Some(file) => Origin::Script(file, 0..0),
            None => Origin::Script(path.into(), name.range()),
        };
        Symbol::new(name.text, kind, detail).doc(doc_above(&text[..name.start])).from(origin)
    }

    fn file_of(&self, declaration: &Declaration<'_>) -> Option<String> {
        let Declared::Import(written) = declaration.what else { return None };
        import_target(self.path, written.text.trim_matches('"')).ok()
    }
}

pub fn of_host_function(function: &HostFn) -> Symbol {
    let params = function.params.iter().filter(|param| param.name != "this");
    let params = Vec::from_iter(params.map(|param| format!("{}: {}", param.name, param.type_name))).join(", ");
    let (kind, receiver) = match function.receiver() {
        Some(types) if types.contains(' ') => (SymbolKind::Method, format!("({types}).")),
        Some(only) => (SymbolKind::Method, format!("{only}.")),
        None => (SymbolKind::Function, String::new()),
    };
    let detail = format!("{receiver}{}({params}) -> {}", function.name, function.returns);
    Symbol::new(function.name.rsplit("::").next().unwrap_or(function.name), kind, detail).doc(function.doc)
}

fn of_call(call: &Call) -> Symbol {
    let (signature, declaration) = (&call.settings.signature, call.settings.declaration.as_ref());
    let param = |(index, name): (usize, &String)| match signature.arguments.get(index) {
        Some(shape) => format!("{name}: {}", describe(shape)),
        None => name.clone(),
    };
    let params = Vec::from_iter(call.params.iter().enumerate().map(param)).join(", ");
    let detail = format!("{call}({params}) -> observable of {}", describe(&signature.reply));
    let doc = format!("`{}`\n\n{}", call.settings.route(), declaration.map_or("", |it| &it.doc));
    let keys = ["services", &call.service, "calls", &call.name].map(Into::into).into();
    Symbol::new(&call.name, SymbolKind::Function, detail).doc(doc.trim_end()).from(Origin::Config(keys))
}
