//! Compressing answers for clients that ask.
//!
//! Each piece is deflated on its own and flushed. So an event is never held back, and all of a
//! worker's streams share one compressor rather than keep a few hundred kB each.

use std::{
    cell::RefCell,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use flate2::{Compress, Compression, Crc, FlushCompress};
use http::{HeaderMap, HeaderValue, Response, header};
use weft_host_api::{
    endpoint::Body,
    scope::{Scope, TurnTaker},
};

/// Smaller bodies are not worth compressing.
const SMALLEST: usize = 256;
/// About half a millisecond of work, after which other requests get a turn.
const PIECE: usize = 64 << 10;
/// This much takes one packet however well it is packed, so the level that builds no Huffman tables will do.
const ONE_PACKET: usize = 1200;
const HEAD: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

#[derive(Default)]
pub(super) struct Gzip {
    crc: Crc,
    pending: Bytes,
    has_begun: bool,
    has_ended: bool,
    turns: TurnTaker,
}

impl Gzip {
    /// Sets the headers, and compresses a small body in place. For a larger one or a stream, returns its compressor.
    pub fn negotiate(scope: &Scope, response: &mut Response<Body>) -> Option<Box<Self>> {
        let asked = &scope.origin.headers;
        if response.body().as_full().is_some_and(|full| full.len() < SMALLEST) || response.body().is_passed_on() {
            return None;
        }
        // `Vary` is for caches, so most answers to a client that did not ask need nothing.
        let is_kept = || response.headers().get(header::CACHE_CONTROL).is_none_or(|control| control != "no-store");
        if !(asked.contains_key(header::ACCEPT_ENCODING) || is_kept()) || !may_compress(response) {
            return None;
        }
        let headers = response.headers_mut();
        headers.append(header::VARY, const { HeaderValue::from_static("accept-encoding") });
        if !accepts_gzip(asked) {
            return None;
        }
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        let mut gzip = Self::default();
        let Some(small) = response.body().as_full().filter(|full| full.len() <= PIECE) else {
            return Some(Box::new(gzip));
        };
        let mut out = Vec::new();
        scope.charged(|| gzip.write(small, &mut out));
        gzip.end(&mut out);
        *response.body_mut() = Body::full(out.into());
        None
    }

    /// Compresses what `next_chunk` gives, a piece in each of the app's turns.
    pub fn poll_chunk(
        &mut self,
        scope: &Rc<Scope>,
        cx: &mut Context<'_>,
        next_chunk: impl FnOnce(&mut Context<'_>) -> Poll<Option<Bytes>>,
    ) -> Poll<Option<Bytes>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        if self.pending.is_empty() {
            self.pending = ready!(next_chunk(cx)).unwrap_or_default();
        }
        if self.pending.len() < SMALLEST {
            return Poll::Ready(Some(self.next_piece()));
        }
        let mut turns = std::mem::take(&mut self.turns);
        let polled = turns.poll(scope, cx, |_| Poll::Ready(Some(self.next_piece())));
        self.turns = turns;
        polled
    }

    fn next_piece(&mut self) -> Bytes {
        let (piece, mut out) = (self.pending.split_to(self.pending.len().min(PIECE)), Vec::new());
        self.write(&piece, &mut out);
        if piece.is_empty() {
            self.end(&mut out);
        }
        out.into()
    }

    fn write(&mut self, piece: &[u8], out: &mut Vec<u8>) {
        thread_local! {
            static QUICK: RefCell<Compress> = RefCell::new(Compress::new(Compression::new(1), false));
            static THOROUGH: RefCell<Compress> = RefCell::new(Compress::new(Compression::new(2), false));
        }
        out.reserve(piece.len() + piece.len() / 8 + 64);
        if !std::mem::replace(&mut self.has_begun, true) {
            out.extend_from_slice(&HEAD);
        }
        self.crc.update(piece);
        if piece.len() < SMALLEST {
            let length = piece.len() as u8;
            out.extend_from_slice(&[0, length, 0, !length, 255]);
            return out.extend_from_slice(piece);
        }
        let compressor = if piece.len() <= ONE_PACKET { &QUICK } else { &THOROUGH };
        compressor.with_borrow_mut(|deflate| {
            deflate.reset();
            deflate.compress_vec(piece, out, FlushCompress::Sync).expect("a fresh compressor takes any bytes");
            assert!(out.len() < out.capacity(), "deflate adds less than an eighth");
        });
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        out.extend_from_slice(&EMPTY_LAST_BLOCK);
        out.extend_from_slice(&self.crc.sum().to_le_bytes());
        out.extend_from_slice(&self.crc.amount().to_le_bytes());
        self.has_ended = true;
    }
}

fn may_compress(response: &Response<Body>) -> bool {
    let has = |name, word: &str| {
        let mut parts = response.headers().get_all(name).iter().flat_map(|line| line.as_bytes().windows(word.len()));
        parts.any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    };
    ["json", "text/", "xml", "javascript"].into_iter().any(|word| has(&header::CONTENT_TYPE, word))
        && !has(&header::CACHE_CONTROL, "no-transform")
        && !response.headers().contains_key(header::CONTENT_ENCODING)
        && !response.headers().contains_key(header::CONTENT_RANGE)
}

pub fn accepts_gzip(asked: &HeaderMap) -> bool {
    let verdict_on = |coding: &str| {
        let lines = asked.get_all(header::ACCEPT_ENCODING).iter().filter_map(|line| line.to_str().ok());
        lines.flat_map(|line| line.split(',')).find_map(|entry| {
            let (name, weight) = entry.split_once(';').unwrap_or((entry, ""));
            let is_refused = weight.split_once('=').is_some_and(|(_, weight)| weight.trim().parse() == Ok(0.0));
            name.trim().eq_ignore_ascii_case(coding).then_some(!is_refused)
        })
    };
    verdict_on("gzip").or_else(|| verdict_on("*")).unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn pieces_of_any_size_and_content_inflate_to_what_went_in() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut gzip, mut plain, mut packed) = (Gzip::default(), Vec::new(), Vec::new());
        for size in [1, SMALLEST - 1, SMALLEST, 1000, ONE_PACKET, 0, PIECE - 1, PIECE] {
            for highest in [3, 255] {
                let (piece, mut out) = (Vec::from_iter((0..size).map(|_| random.u8(..=highest))), Vec::new());
                gzip.write(&piece, &mut out);
                plain.extend(piece);
                packed.extend(out);
            }
        }
        gzip.end(&mut packed);
        let mut inflated = Vec::new();
        flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut inflated).unwrap();
        assert!(inflated == plain);
    }

    #[test]
    fn a_weight_of_zero_refuses() {
        let accepts =
            |line| accepts_gzip(&HeaderMap::from_iter([(header::ACCEPT_ENCODING, HeaderValue::from_static(line))]));
        assert_eq!(["br, GZIP", "gzip;q=0.5", "*"].map(accepts), [true; 3]);
        assert_eq!(["br", "identity", "gzip; q=0.0, *", "*;q=0"].map(accepts), [false; 4]);
    }
}
