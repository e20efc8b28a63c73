//! `weft run`.

use std::{
    io::{IsTerminal, Read, Write},
    net::IpAddr,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, Request, Uri, header};
use http_body_util::BodyExt;
use weft_host_api::{
    endpoint::app_name,
    multipart::{self, Part},
    scope::BackgroundWork,
    value::Json,
};

use super::{Project, check::load_apps};
use crate::{
    live::{Live, LiveTable, Serving},
    observe::{
        self, Observer,
        traces::{TraceSearch, Waterfall},
    },
    server::{self, Claims, ClientIp, Ingress, NodeState, Timeouts, Worker, manual_request},
};

/// Answer one request with no server, and show its calls
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    /// [default: GET, or POST with -d or -F]
    #[arg(value_parser = |name: &str| Method::from_bytes(name.to_uppercase().as_bytes()))]
    method: Option<Method>,
    /// With its query, as in '/tv/home?page=2'
    #[arg(value_parser = manual_request::path)]
    path: Uri,
    /// A header, as in 'accept-language: de'
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = manual_request::header_line)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The body; @FILE reads it from a file, and @- from standard input
    #[arg(short, long, value_name = "BODY", allow_hyphen_values = true)]
    data: Option<String>,
    /// A field of a multipart body, as in 'name=Ada' or 'photo=@me.png;type=image/png'
    #[arg(short = 'F', long, value_name = "NAME=VALUE", conflicts_with = "data")]
    form: Vec<String>,
    /// Run as if the request came from this address
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    client_ip: IpAddr,
    /// Run as if a token with these claims had been verified
    #[arg(long, value_name = "JSON", value_parser = json)]
    claims: Option<Json>,
    /// Print the status and headers before the body
    #[arg(short, long)]
    include: bool,
    /// Show each backend request and reply, with secrets starred
    #[arg(short, long)]
    verbose: bool,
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
            if self.verbose {
                weft_host_api::service::start_transcript(config.secrets()).map_err(anyhow::Error::msg)?;
            }
            let apps = [(name.into(), Serving { live: app, canary: None })].into_iter().collect();
            live.replace(LiveTable { config, apps });
        }
        let node = NodeState::new(live.clone(), Timeouts::default(), Ingress::default(), Observer::new("local", live));
        server::local_runtime()?.block_on(self.answer(Worker::new(node), request))
    }

    async fn answer(&self, worker: std::rc::Rc<Worker>, request: Request<Bytes>) -> Result<ExitCode> {
        let (head, mut reply) = worker.clone().respond(request).await.into_parts();
        // A closed stderr must not cut the detached work short, nor change the exit status.
        let (mut out, mut notes) = (std::io::stdout(), std::io::stderr());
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
            _ = writeln!(notes);
        }
        BackgroundWork::all_done().await;
        let status = if reply.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        // Dropping the body records the request's trace, which by now includes its detached calls.
        drop(reply);
        match worker.node.observer.traces(&TraceSearch::default()).first() {
            Some(trace) => _ = write!(notes, "{}", Waterfall(trace)),
            None => _ = writeln!(notes, "{}", head.status),
        }
        Ok(status)
    }

    fn request(&self) -> Result<Request<Bytes>> {
        let (mut body, mut headers) = (self.data.as_deref().map(text_or_file).transpose()?, self.headers.clone());
        if !self.form.is_empty() {
            let parts = self.form.iter().map(|field| form_part(field)).collect::<Result<Vec<_>>>()?;
            let (bytes, content_type) = multipart::write(&parts);
            headers.retain(|(name, _)| name != header::CONTENT_TYPE);
            headers.push((header::CONTENT_TYPE, content_type));
            body = Some(bytes);
        }
        let method = self.method.clone().unwrap_or(if body.is_some() { Method::POST } else { Method::GET });
        let mut request = manual_request::request(method, self.path.clone(), &headers, body);
        request.extensions_mut().insert(ClientIp(self.client_ip));
        if let Some(json) = self.claims.clone() {
            request.extensions_mut().insert(Claims { json, expiry: None });
        }
        Ok(request)
    }
}

fn text_or_file(data: &str) -> Result<Bytes> {
    let mut body = Vec::new();
    match data.strip_prefix('@') {
        Some("-") => drop(std::io::stdin().read_to_end(&mut body).context("cannot read standard input")?),
        Some(file) => body = std::fs::read(file).with_context(|| format!("cannot read {file}"))?,
        None => body = data.into(),
    }
    Ok(body.into())
}

/// As curl's `-F` spells it.
fn form_part(field: &str) -> Result<Part> {
    let (name, value) = field.split_once('=').context("-F takes NAME=VALUE, or NAME=@FILE")?;
    let (value, content_type) = match value.rsplit_once(";type=") {
        Some((value, content_type)) => (value, Some(content_type.parse().context("the `type` of -F is not valid")?)),
        None => (value, None),
    };
    let filename = value.strip_prefix('@').and_then(|path| path.rsplit('/').next()).map(str::to_owned);
    Ok(Part { name: name.into(), filename, content_type, data: text_or_file(value)? })
}

fn json(text: &str) -> Result<Json, String> {
    Json::parse(text.to_owned().into()).map_err(|error| error.to_string())
}
