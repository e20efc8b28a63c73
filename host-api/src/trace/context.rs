//! W3C trace context: the `traceparent` header, in and out.

use std::sync::OnceLock;

use http::{HeaderMap, HeaderName};

type Sampler = Box<dyn Fn(TraceContext) -> bool + Send + Sync>;

static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
static PASSED_ON: [HeaderName; 2] = [HeaderName::from_static("baggage"), HeaderName::from_static("tracestate")];
static SAMPLER: OnceLock<Sampler> = OnceLock::new();

/// Says which of the traces that start here are exported. Until it is called, none is.
pub fn set_sampler(sampler: impl Fn(TraceContext) -> bool + Send + Sync + 'static) {
    SAMPLER.get_or_init(|| Box::new(sampler));
}

/// Where a request stands in a distributed trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceContext {
    pub trace_id: u128,
    /// The client's span, if it sent a valid `traceparent`.
    pub parent_id: Option<u64>,
    /// The request's own span, which is the parent of its calls' spans.
    pub span_id: u64,
    pub is_sampled: bool,
}

impl TraceContext {
    /// Continues the client's trace, or starts one.
    pub fn of(headers: &HeaderMap) -> Self {
        let span_id = fastrand::u64(1..);
        match headers.get(&TRACEPARENT).and_then(|value| parse(value.to_str().ok()?)) {
            Some((trace_id, parent_id, flags)) => {
                Self { trace_id, parent_id: Some(parent_id), span_id, is_sampled: flags & 1 == 1 }
            }
            None => {
                let new = Self { trace_id: fastrand::u128(1..), parent_id: None, span_id, is_sampled: false };
                Self { is_sampled: SAMPLER.get().is_some_and(|sampler| sampler(new)), ..new }
            }
        }
    }

    /// The client's headers that go on to backends as they are. `tracestate` belongs to the client's trace.
    pub fn passed_on(&self) -> &'static [HeaderName] {
        if self.parent_id.is_some() { &PASSED_ON } else { &PASSED_ON[..1] }
    }

    /// The header for a call with this span id.
    pub fn traceparent(&self, span_id: u64) -> [u8; 55] {
        let mut header = *b"00-00000000000000000000000000000000-0000000000000000-00";
        let (trace, span) = (self.trace_id, u128::from(span_id));
        for (at, part) in
            [(3, trace >> 96), (11, trace >> 64), (19, trace >> 32), (27, trace), (36, span >> 32), (44, span)]
        {
            header[at..at + 8].copy_from_slice(&hex(part as u32));
        }
        header[54] += u8::from(self.is_sampled);
        header
    }
}

/// Writes eight hex digits at once, for speed: every backend call needs this header.
#[inline]
fn hex(number: u32) -> [u8; 8] {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let mut nibbles = u64::from(number);
    nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
    nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
    nibbles = (nibbles | nibbles << 4) & (0x0f * EACH);
    let letters = (nibbles + 6 * EACH) >> 4 & EACH;
    (nibbles + u64::from(b'0') * EACH + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

fn parse(header: &str) -> Option<(u128, u64, u8)> {
    let mut fields = header.split('-');
    let mut field = |digits: usize| {
        let is_hex = |text: &&str| text.len() == digits && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
    };
    let (version, trace_id, parent_id, flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
    // Later versions may add fields.
    let is_whole = version != 0xff && (version > 0 || fields.next().is_none());
    (is_whole && trace_id != 0 && parent_id != 0).then_some((trace_id, parent_id as u64, flags as u8))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn context(header: &str) -> TraceContext {
        TraceContext::of(&HeaderMap::from_iter([("traceparent".parse().unwrap(), header.parse().unwrap())]))
    }

    #[test]
    fn a_valid_header_is_continued() {
        let context = context("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00");
        assert_eq!(context.parent_id, Some(0xb7ad_6b71_6920_3331));
        assert_eq!(&context.traceparent(0xab), b"00-0af7651916cd43dd8448eb211c80319c-00000000000000ab-00");
    }

    #[test]
    fn an_invalid_header_starts_a_new_trace() {
        for header in [
            "",
            "00-00000000000000000000000000000000-b7ad6b7169203331-01",
            "00-0af7651916cd43dd8448eb211c80319c-+7ad6b7169203331-01",
            "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01-more",
            "ff-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
        ] {
            assert_eq!(context(header).parent_id, None, "{header}");
        }
    }
}
