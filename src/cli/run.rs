//! `weft run`.

use std::{
    io::{IsTerminal, Read, Write},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, Request, Uri, header};
use http_body_util::BodyExt;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use weft_host_api::{endpoint::app_name, scope::Errand, value::Json};

use super::{Project, check::load_apps};
use crate::{
    live::{Live, Serving, Table},
    observe,
    server::{self, Claims, Node, Timeouts, Worker},
};

const NOT_IN_URLS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Answer one request with no server, and show its calls
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    /// [default: GET, or POST with -d]
    #[arg(value_parser = |name: &str| Method::from_bytes(name.to_uppercase().as_bytes()))]
    method: Option<Method>,
    /// With its query, as in '/tv/home?page=2'
    #[arg(value_parser = path)]
    path: Uri,
    /// A header, as in 'accept-language: de'
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = header_line)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The body; @FILE reads it from a file, and @- from standard input
    #[arg(short, long, value_name = "BODY", allow_hyphen_values = true)]
    data: Option<String>,
    /// Run as if a token with these claims had been verified
    #[arg(long, value_name = "JSON", value_parser = json)]
    claims: Option<Json>,
    /// Print the status and headers before the body
    #[arg(short, long)]
    include: bool,
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    log: observe::log::Options,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.log.init_in_order();
        let request = self.request()?;
        let name = app_name(self.path.path());
        let Some(mut apps) = load_apps(&self.project, |app| app == name)? else { return Ok(ExitCode::FAILURE) };
        let live = Arc::new(Live::default());
        if let Some(app) = apps.pop() {
            let config = app.program.config.clone();
            live.replace(Table { config, apps: [(name.into(), Serving { live: app, canary: None })].into() });
        }
        server::local_runtime()?.block_on(self.answer(Worker::new(Node::new(live, Timeouts::default())), request))
    }

    async fn answer(&self, worker: std::rc::Rc<Worker>, request: Request<Bytes>) -> Result<ExitCode> {
        let (head, mut reply) = worker.respond(request).await.into_parts();
        let mut out = std::io::stdout();
        if self.include {
            writeln!(out, "{}", head.status)?;
            for (name, value) in &head.headers {
                writeln!(out, "{name}: {}", String::from_utf8_lossy(value.as_bytes()))?;
            }
            writeln!(out)?;
        }
        let mut ends_line = true;
        while let Some(Ok(chunk)) = reply.frame().await.transpose()?.map(|frame| frame.into_data()) {
            out.write_all(&chunk).and_then(|()| out.flush())?;
            ends_line = chunk.ends_with(b"\n");
        }
        // Piped output stays exactly the body.
        if !ends_line && out.is_terminal() {
            writeln!(out)?;
        } else if !ends_line {
            eprintln!();
        }
        Errand::all_done().await;
        eprintln!("{}", head.status);
        Ok(if reply.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn request(&self) -> Result<Request<Bytes>> {
        let mut request = Request::new(self.body()?);
        let implied = if self.data.is_some() { Method::POST } else { Method::GET };
        (*request.method_mut(), *request.uri_mut()) = (self.method.clone().unwrap_or(implied), self.path.clone());
        request.headers_mut().extend(self.headers.iter().cloned());
        if self.data.is_some() {
            let (content_type, length) = (guess_type(request.body()), request.body().len());
            request.headers_mut().entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
            request.headers_mut().insert(header::CONTENT_LENGTH, length.into());
        }
        if let Some(json) = self.claims.clone() {
            request.extensions_mut().insert(Claims { json, expiry: None });
        }
        Ok(request)
    }

    fn body(&self) -> Result<Bytes> {
        let (data, mut body) = (self.data.as_deref().unwrap_or(""), Vec::new());
        match data.strip_prefix('@') {
            Some("-") => drop(std::io::stdin().read_to_end(&mut body).context("cannot read standard input")?),
            Some(file) => body = std::fs::read(file).with_context(|| format!("cannot read {file}"))?,
            None => body = data.into(),
        }
        Ok(body.into())
    }
}

/// What looks like JSON is taken for it even if it is malformed, so that the mistake is reported.
fn guess_type(body: &Bytes) -> &'static str {
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.starts_with(['{', '[']) || Json::parse(body.clone()).is_ok() {
        "application/json"
    } else if text.contains('=') && !text.contains('\n') {
        "application/x-www-form-urlencoded"
    } else {
        "text/plain"
    }
}

fn path(text: &str) -> Result<Uri, &'static str> {
    let encoded = utf8_percent_encode(text, NOT_IN_URLS).to_string();
    let uri = if encoded.starts_with('/') { encoded.parse() } else { format!("/{encoded}").parse() };
    uri.map_err(|_| "expected a path such as /tv/home")
}

fn json(text: &str) -> Result<Json, String> {
    Json::parse(text.to_owned().into()).map_err(|error| error.to_string())
}

fn header_line(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    (text.split_once(':').and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?))))
        .ok_or("expected a header such as 'accept-language: de'")
}
