//! Text that is written again and again, such as a key.

const INLINE: usize = 30;

pub enum Snippet {
    /// With its length. Copying it whole, padding and all, takes two instructions and no call.
    Short([u8; INLINE], u8),
    Long(Box<[u8]>),
}

impl Snippet {
    pub fn new(text: &[u8]) -> Self {
        match text.len() {
            ..=INLINE => Self::Short(std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)), text.len() as u8),
            _ => Self::Long(text.into()),
        }
    }

    #[inline(always)]
    pub fn append_to(&self, out: &mut Vec<u8>) {
        match self {
            Self::Short(padded, length) => {
                let end = out.len() + usize::from(*length);
                out.extend_from_slice(padded);
                out.truncate(end);
            }
            Self::Long(text) => out.extend_from_slice(text),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_snippet_of_any_length_is_appended_as_it_is() {
        for text in (0..70).map(|length| Vec::from_iter(1..=length)) {
            let mut out = vec![0];
            super::Snippet::new(&text).append_to(&mut out);
            assert_eq!(out[1..], text);
        }
    }
}
