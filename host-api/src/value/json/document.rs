//! A document's one allocation: a header, the tape, and a copy of the text unless that has an owner.

use std::{
    cell::Cell,
    mem::ManuallyDrop,
    ptr::{self, NonNull},
    slice,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering, fence},
    },
};

use bytes::Bytes;

use super::{
    JsonError,
    scan::{Scan, Scratch, lanes::Processor},
    tape::{Entry, LARGEST_TEXT},
    view::{Tables, View},
};
use crate::budget;

/// How many entries' room the header takes, at the start of the tape.
const HEAD: usize = size_of::<Header>().div_ceil(size_of::<Entry>());
const _: () = assert!(align_of::<Header>() <= align_of::<Entry>());
/// A tape with room for more entries than this is taken from the scratch space, and not copied.
const KEPT_ENTRIES: usize = 8192;

thread_local! {
    static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// Checked text with its tape. Cheap to clone, and safe to share between workers.
pub struct Document(NonNull<Header>);

// SAFETY: a document never changes but for its atomic count and its `OnceLock`s, and owns only what
// is `Send` and `Sync`.
unsafe impl Send for Document {}
// SAFETY: as above.
unsafe impl Sync for Document {}

struct Header {
    clones: AtomicUsize,
    extent: Extent,
    /// Of the block, in entries.
    capacity: usize,
    tables: Tables,
    owner: Option<Box<Owner>>,
}

struct Owner {
    text: Bytes,
    /// These are for a document that has only been checked: see [`Source::Unread`].
    was_read: Option<Arc<AtomicBool>>,
    indexed: OnceLock<(Document, usize)>,
}

#[derive(Clone, Copy)]
struct Extent {
    /// In the block or in its owner.
    text: NonNull<u8>,
    text_len: u32,
    /// Twice the length of the tape, and one more if it has loose keys.
    tape: u32,
}

/// A document that can be read with no look at its header, which for a cached one is a cache miss.
pub struct Opened {
    document: Document,
    extent: Extent,
}

impl Opened {
    #[inline(always)]
    pub fn document(&self) -> &Document {
        &self.document
    }

    #[inline(always)]
    pub fn view(&self) -> View<'_> {
        // SAFETY: `open` took the extent from this document, and neither can be replaced.
        unsafe { self.document.view_by(self.extent) }
    }
}

/// The text to scan, and how its document holds on to it.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Copied(&'a [u8]),
    Shared(&'a Bytes),
    /// Shared. An array or object is only checked, and is at place 0. The flag is set if it has to be indexed after all.
    Unread(&'a Bytes, &'a Arc<AtomicBool>),
}

impl Document {
    /// Also gives the place of its root.
    #[inline(always)]
    pub fn scan(source: Source<'_>, processor: Processor) -> Result<(Self, usize), JsonError> {
        let (text, owner, was_read) = match source {
            Source::Copied(text) => (text, None, None),
            Source::Shared(owner) => (&**owner, Some(owner), None),
            Source::Unread(owner, was_read) => (&**owner, Some(owner), Some(was_read)),
        };
        if text.len() > LARGEST_TEXT {
            return Err(JsonError::too_large());
        }
        let room = if owner.is_some() { 0 } else { text.len().div_ceil(size_of::<Entry>()) };
        let mut scratch = SCRATCH.take().unwrap_or_default();
        scratch.tape.clear();
        scratch.tape.extend([Entry::default(); HEAD]);
        let start = if text.starts_with(b"\xEF\xBB\xBF") { 3 } else { 0 };
        let was_read = was_read.filter(|_| matches!(text[start..].trim_ascii_start(), [b'[' | b'{', ..]));
        let scanned = if was_read.is_none() {
            scratch.tape.reserve(text.len() / 8);
            processor.run(Scan::<true> { text, start, scratch: &mut scratch })
        } else {
            processor.run(Scan::<false> { text, start, scratch: &mut scratch })
        };
        let block = take(&mut scratch.tape, room);
        SCRATCH.set(Some(scratch));
        let scanned = scanned.map_err(|flaw| JsonError::of(flaw, text, start))?;

        let own = |text| Box::new(Owner { text, was_read: was_read.cloned(), indexed: OnceLock::new() });
        let (tables, owner) = (Tables::new(scanned.wide_containers), owner.cloned().map(own));
        assert!(block.len() > HEAD && block.capacity() - block.len() >= room);
        let (len, capacity) = (block.len(), block.capacity());
        let start = ManuallyDrop::new(block).as_mut_ptr();
        // SAFETY: the block is ours, with room and alignment for the header before its entries and for the text
        // after them. The scan has found the text to be UTF-8, and a `Bytes` keeps its data in place while it lives.
        unsafe {
            let text_len = text.len() as u32;
            let text = match &owner {
                Some(owned) => NonNull::from(&*owned.text).cast(),
                None => {
                    let copy = start.add(len).cast::<u8>();
                    ptr::copy_nonoverlapping(text.as_ptr(), copy, text.len());
                    NonNull::new_unchecked(copy)
                }
            };
            let extent =
                Extent { text, text_len, tape: ((len - HEAD) as u32) << 1 | u32::from(scanned.has_loose_keys) };
            let header = NonNull::new_unchecked(start.cast());
            header.write(Header { clones: AtomicUsize::new(1), extent, capacity, tables, owner });
            Ok((Self(header), scanned.root - HEAD))
        }
    }

    /// For one that has only been checked: the same text with its tape, and the place of its root there.
    pub fn indexed(&self) -> (Self, usize) {
        let Owner { text, was_read, indexed } = self.header().owner.as_deref().expect("unread text has an owner");
        let index = || {
            was_read.iter().for_each(|flag| flag.store(true, Ordering::Relaxed));
            budget::owe(text.len());
            Self::scan(Source::Shared(text), Processor::best()).expect("it has been checked")
        };
        indexed.get_or_init(index).clone()
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: `scan` wrote it there, and this clone keeps it alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn open(self) -> Opened {
        Opened { extent: self.header().extent, document: self }
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        // SAFETY: it is its own extent.
        unsafe { self.view_by(self.header().extent) }
    }

    /// # Safety
    /// The extent must be its own.
    #[inline(always)]
    unsafe fn view_by(&self, Extent { text, text_len, tape }: Extent) -> View<'_> {
        // SAFETY: the entries follow the header's room, were scanned from this text, and like it live as long as the block.
        unsafe {
            View::new(
                str::from_utf8_unchecked(slice::from_raw_parts(text.as_ptr(), text_len as usize)),
                slice::from_raw_parts(self.0.cast::<Entry>().add(HEAD).as_ptr(), tape as usize >> 1),
                &self.header().tables,
                tape & 1 == 1,
            )
        }
    }

    /// A part of its text, with no copy if the text has an owner.
    pub fn bytes_of(&self, part: &str) -> Bytes {
        let (owner, part) = (self.header().owner.as_ref(), part.as_bytes());
        owner.map_or_else(|| Bytes::copy_from_slice(part), |owner| owner.text.slice_ref(part))
    }

    pub fn weight(&self) -> usize {
        let Header { capacity, tables, owner, .. } = self.header();
        capacity * size_of::<Entry>()
            + tables.weight()
            + owner.as_ref().map_or(0, |owner| size_of::<Owner>() + owner.text.len())
    }
}

/// The entries, with this much room after them.
#[inline]
fn take(tape: &mut Vec<Entry>, room: usize) -> Vec<Entry> {
    if tape.capacity() <= KEPT_ENTRIES {
        let mut copy = Vec::with_capacity(tape.len() + room);
        copy.extend_from_slice(tape);
        return copy;
    }
    let mut taken = std::mem::take(tape);
    taken.reserve_exact(room);
    taken.shrink_to(taken.len() + room + taken.len() / 2);
    taken
}

impl Clone for Document {
    #[inline]
    fn clone(&self) -> Self {
        self.header().clones.fetch_add(1, Ordering::Relaxed);
        Self(self.0)
    }
}

impl Drop for Document {
    #[inline]
    fn drop(&mut self) {
        // Most are never cloned, and reading costs far less than an atomic change.
        let clones = &self.header().clones;
        if clones.load(Ordering::Relaxed) == 1 || clones.fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: nothing else refers to the block, which was a `Vec` of this capacity.
            unsafe {
                let capacity = self.header().capacity;
                self.0.drop_in_place();
                drop(Vec::from_raw_parts(self.0.cast::<Entry>().as_ptr(), 0, capacity));
            }
        }
    }
}
