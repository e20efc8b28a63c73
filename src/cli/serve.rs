//! `weft serve`.

use std::{io::Write, process::ExitCode, sync::Arc};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    admin,
    live::Live,
    observe::{self, Observer},
    release::{self, Releases},
    server::{self, NodeState, Server, crash},
};

/// Serve the scripts, and follow their changes
#[derive(clap::Args, Clone)]
pub struct Args {
    #[command(flatten)]
    pub releases: release::Options,
    #[command(flatten)]
    pub server: server::Options,
    #[command(flatten)]
    pub admin: admin::Options,
    #[command(flatten)]
    pub log: observe::log::Options,
}

/// A node that has begun to serve.
pub struct Started<'a> {
    pub url: &'a str,
    pub admin_url: &'a str,
    pub admin: &'a admin::Admin,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.run_with(None, |_| ())
    }

    /// Serves until SIGTERM or SIGINT. The routes of a `demo` join those of the admin address.
    pub fn run_with(self, demo: Option<admin::Routes>, on_start: impl FnOnce(Started<'_>)) -> Result<ExitCode> {
        crate::system::allow_most_open_files();
        let runtime = server::local_runtime()?;
        let result = runtime.block_on(self.serve(demo, on_start));
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        result.map(|()| ExitCode::SUCCESS)
    }

    async fn serve(self, demo: Option<admin::Routes>, on_start: impl FnOnce(Started<'_>)) -> Result<()> {
        let _flush = self.log.init();
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let listener = server::Listener::bind(&self.server).await?;
        let admin_listener = admin::Listener::bind(&self.admin, &self.releases).await?;
        let (url, admin_url) = (listener.url.clone(), admin_listener.url.clone());
        let live = Arc::new(Live::default());
        let state = self.releases.state.clone();
        let releases = tokio::select! {
            releases = Releases::start(self.releases, &admin_listener.advertised_url, crash::last(&state), live.clone()) => releases?,
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        };
        crash::watch(&state);
        crate::valkey::follow(live.clone()).await?;
        let observer = Observer::start(&releases.report().name, self.server.tls_cert.is_some(), live.clone());
        let server = Server::start(
            listener,
            &self.server,
            NodeState::new(live, self.server.timeouts, self.server.ingress(), observer.clone()),
        )?;
        let routes = admin::routes(observer.clone(), server.workers[0].clone(), demo.is_some());
        let routes = routes.merge(demo.unwrap_or_default());
        let admin = admin_listener.serve(releases.clone(), routes);
        tokio::spawn(admin.clone().judge_rollouts(observer.clone()));
        // A node whose output is closed serves all the same.
        let _ = writeln!(std::io::stdout(), "serving on {url}\nadmin on {admin_url}");
        on_start(Started { url: &url, admin_url: &admin_url, admin: &admin });

        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("shutting down");
        let shut_down = async {
            server.drain().await;
            tokio::join!(releases.stop(), server.finish());
            observer.finish().await;
        };
        // A supervisor may well repeat SIGTERM, but a second Ctrl-C means now.
        tokio::select! {
            () = shut_down => {}
            _ = interrupt.recv() => {}
        }
        Ok(())
    }
}
