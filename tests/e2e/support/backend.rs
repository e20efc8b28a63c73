//! A programmable HTTP/1.1 backend on a loopback port, with a thread for each connection.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;

pub struct Backend {
    /// As in `http://127.0.0.1:40123`.
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    is_stopped: Arc<AtomicBool>,
}

/// A request that the backend received.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// With its query, as it was sent.
    pub path: String,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Which connection it came on, counted from 0.
    pub connection: usize,
}

pub struct Answer {
    status: u16,
    headers: String,
    delay: Duration,
    content: Content,
}

type Writer = Box<dyn FnOnce(&mut TcpStream) -> io::Result<()>>;

enum Content {
    Full(Vec<u8>),
    Raw(Writer),
}

impl Backend {
    /// `answer` may block: each connection has its own thread.
    pub fn start(answer: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let backend = Self { url, calls: Arc::default(), is_stopped: Arc::default() };
        let (answer, calls, is_stopped) = (Arc::new(answer), backend.calls.clone(), backend.is_stopped.clone());
        std::thread::spawn(move || {
            let sockets = listener.incoming().map_while(Result::ok).take_while(|_| !is_stopped.load(Ordering::SeqCst));
            for (connection, socket) in sockets.enumerate() {
                let (answer, calls) = (answer.clone(), calls.clone());
                std::thread::spawn(move || -> io::Result<()> {
                    socket.set_nodelay(true)?;
                    let mut socket = BufReader::new(socket);
                    loop {
                        let call = Call::read(&mut socket, connection)?;
                        calls.lock().push(call.clone());
                        answer(&call).write(socket.get_mut())?;
                    }
                });
            }
        });
        backend
    }

    /// All that it has received, in order.
    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().clone()
    }

    pub fn paths(&self) -> Vec<String> {
        self.calls().into_iter().map(|call| call.path).collect()
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    fn read(socket: &mut BufReader<TcpStream>, connection: usize) -> io::Result<Self> {
        let lines = socket.by_ref().split(b'\n').map_while(Result::ok);
        let mut lines = lines.map(|line| String::from_utf8_lossy(&line).trim_end().to_owned());
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let header =
            |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()));
        let mut call = Self { method, path, headers: lines.map_while(header).collect(), body: Vec::new(), connection };
        call.body = vec![0; call.header("content-length").map_or(0, |length| length.parse().unwrap())];
        socket.read_exact(&mut call.body)?;
        Ok(call)
    }
}

impl Answer {
    /// No body.
    pub fn empty(status: u16) -> Self {
        Self { status, headers: String::new(), delay: Duration::ZERO, content: Content::Full(Vec::new()) }
    }

    pub fn bytes(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { content: Content::Full(body.into()), ..Self::empty(200) }.header("content-type", content_type)
    }

    /// Takes JSON text, or a `serde_json::Value`.
    pub fn json(body: impl ToString) -> Self {
        Self::bytes("application/json", body.to_string())
    }

    /// `write` has the socket to itself, head and all. Then the connection is closed.
    pub fn raw(write: impl FnOnce(&mut TcpStream) -> io::Result<()> + 'static) -> Self {
        Self { content: Content::Raw(Box::new(write)), ..Self::empty(200) }
    }

    /// A 200 whose body is what `write` writes, until the connection is closed.
    pub fn stream(content_type: &str, write: impl FnOnce(&mut TcpStream) -> io::Result<()> + 'static) -> Self {
        let head = format!("HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\nconnection: close\r\n\r\n");
        Self::raw(move |socket| socket.write_all(head.as_bytes()).and_then(|()| write(socket)))
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub fn after_ms(self, millis: u64) -> Self {
        Self { delay: Duration::from_millis(millis), ..self }
    }

    /// An error closes the connection.
    fn write(self, socket: &mut TcpStream) -> io::Result<()> {
        std::thread::sleep(self.delay);
        match self.content {
            Content::Raw(write) => write(socket).and(Err(io::ErrorKind::ConnectionAborted.into())),
            Content::Full(body) => {
                let head =
                    format!("HTTP/1.1 {} -\r\n{}content-length: {}\r\n\r\n", self.status, self.headers, body.len());
                socket.write_all(&[head.as_bytes(), &body].concat())
            }
        }
    }
}
