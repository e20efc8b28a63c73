//! A TCP relay that can lose what passes through it, as a faulty network does.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

/// What becomes of a piece of a request.
#[derive(PartialEq)]
pub enum Fate {
    Pass,
    /// It arrives, and the connection carries no more answers.
    Mute,
    Lose,
}

/// Returns its URL. It lasts as long as the tests.
pub fn relay(target: &str, judge: impl Fn(&str) -> Fate + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (target, judge) = (target.trim_start_matches("http://").to_owned(), Arc::new(judge));
    std::thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let Ok(server) = TcpStream::connect(&target) else { continue };
            let (judge, is_muted) = (judge.clone(), Arc::new(AtomicBool::new(false)));
            let mute = is_muted.clone();
            copy(&server, &client, move |_| !is_muted.load(SeqCst));
            copy(&client, &server, move |piece| {
                let fate = judge(&String::from_utf8_lossy(piece));
                mute.fetch_or(fate == Fate::Mute, SeqCst);
                fate != Fate::Lose
            });
        }
    });
    url
}

fn copy(from: &TcpStream, to: &TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    std::thread::spawn(move || -> io::Result<()> {
        to.set_nodelay(true)?;
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if passes(&buffer[..length]) {
                to.write_all(&buffer[..length])?;
            }
        }
        to.shutdown(Shutdown::Both)
    });
}
