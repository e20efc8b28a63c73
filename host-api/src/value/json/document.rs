//! A document's one allocation, and the pointer into it that stands for any of its values.
//!
//! The block is a [`Document`], its nodes, and perhaps its text. Each node knows its own place, so
//! a pointer to a node is enough to find the rest. All of the module's `unsafe` is here.

use std::{
    ptr::{self, NonNull},
    sync::{
        OnceLock,
        atomic::{self, AtomicUsize, Ordering},
    },
};

use bytes::Bytes;

use super::index::{self, JsonError, Node};

/// How many nodes the index leaves free at its start.
pub const HEAD: usize = size_of::<Document>().div_ceil(size_of::<Node>());
const _: () = assert!(align_of::<Document>() <= align_of::<Node>());

pub struct Document {
    handles: AtomicUsize,
    /// Valid UTF-8, in this block or in `owner`.
    text: NonNull<[u8]>,

    /// Of the block, in nodes.
    capacity: u32,
    rare: Option<Box<Rare>>,
}

/// What small documents do without.
struct Rare {
    owner: Option<Bytes>,
    /// For each wide object, its members in key order.
    wide: Box<[OnceLock<Box<[u32]>>]>,
}

/// Any value within a document. Cheap to clone, and safe to share between workers.
pub struct Json(NonNull<Node>);

// SAFETY: a document never changes but for its atomic count and its `OnceLock`s, and owns only what
// is `Send` and `Sync`.
unsafe impl Send for Json {}
// SAFETY: as above.
unsafe impl Sync for Json {}

impl Json {
    /// With an `owner`, which `text` must be the whole of, the text is not copied.
    #[inline]
    pub(super) fn build(text: &[u8], owner: Option<&Bytes>) -> Result<Self, JsonError> {
        let room = if owner.is_some() { 0 } else { text.len().div_ceil(size_of::<Node>()) };
        let (block, wide_count) = index::build(text, room)?;
        assert!(block.len() > HEAD && block.capacity() - block.len() >= room);
        let (node_count, capacity) =
            (block.len() as u32, u32::try_from(block.capacity()).expect("the text's size is bounded"));
        let rare = (owner.is_some() || wide_count > 0).then(|| {
            Box::new(Rare { owner: owner.cloned(), wide: (0..wide_count).map(|_| OnceLock::new()).collect() })
        });
        let start = std::mem::ManuallyDrop::new(block).as_mut_ptr();
        // SAFETY: the block is ours, with room and alignment for the document before its nodes and for
        // the text after them. A `Bytes` keeps its data in place for as long as it lives.
        unsafe {
            let text = match rare.as_ref().and_then(|rare| rare.owner.as_deref()) {
                Some(owned) => NonNull::from(owned),
                None => {
                    let copy = start.add(node_count as usize).cast::<u8>();
                    ptr::copy_nonoverlapping(text.as_ptr(), copy, text.len());
                    NonNull::slice_from_raw_parts(NonNull::new_unchecked(copy), text.len())
                }
            };
            start.cast::<Document>().write(Document { handles: AtomicUsize::new(1), text, capacity, rare });
            Ok(Self(NonNull::new_unchecked(start.add(node_count as usize - 1))))
        }
    }

    #[inline]
    pub(super) fn node(&self) -> &Node {
        // SAFETY: it points to a node of a block that this handle keeps alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn start(&self) -> NonNull<Node> {
        // SAFETY: the index gives each value's node its place in the block.
        unsafe { self.0.sub(self.node().place as usize) }
    }

    #[inline]
    pub(super) fn document(&self) -> &Document {
        // SAFETY: `build` wrote it there, and this handle keeps it alive.
        unsafe { self.start().cast().as_ref() }
    }

    /// An array's or object's header and its children; for any other value, nothing.
    #[inline]
    pub(super) fn contents(&self) -> Option<(&Node, &[Node])> {
        let header = self.node().header()?;
        // SAFETY: the index gives a container the place of its header, and puts its children after that.
        unsafe {
            let header = self.start().add(header as usize);
            Some((
                header.as_ref(),
                NonNull::slice_from_raw_parts(header.add(1), header.as_ref().child_count() as usize).as_ref(),
            ))
        }
    }

    /// The value of a node that is this one's or one of its children.
    #[inline]
    pub(super) fn at(&self, node: &Node) -> Self {
        // Made from the block's own pointer, which may reach all of the block.
        let pointer = self.start().as_ptr().wrapping_add(node.place as usize);
        assert!(ptr::eq(pointer, node));
        self.document().handles.fetch_add(1, Ordering::Relaxed);
        // SAFETY: it equals a reference, and its node leads back to this block's start.
        Self(unsafe { NonNull::new_unchecked(pointer) })
    }
}

impl Document {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the text lives as long as the document.
        unsafe { self.text.as_ref() }
    }

    /// Only for offsets from the index.
    #[inline]
    pub fn slice(&self, start: u32, end: u32) -> &str {
        // SAFETY: the text was checked to be UTF-8, and the index cuts it only beside ASCII bytes.
        unsafe { str::from_utf8_unchecked(&self.bytes()[start as usize..end as usize]) }
    }

    pub fn owner(&self) -> Option<&Bytes> {
        self.rare.as_ref()?.owner.as_ref()
    }

    pub fn wide(&self, slot: u32) -> &OnceLock<Box<[u32]>> {
        &self.rare.as_ref().expect("it has a wide object").wide[slot as usize]
    }

    pub fn weight(&self) -> usize {
        let rare = self.rare.as_ref().map_or(0, |rare| size_of::<Rare>() + rare.owner.as_ref().map_or(0, Bytes::len));
        self.capacity as usize * size_of::<Node>() + rare
    }
}

impl Clone for Json {
    #[inline]
    fn clone(&self) -> Self {
        self.document().handles.fetch_add(1, Ordering::Relaxed);
        Self(self.0)
    }
}

impl Drop for Json {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        unsafe fn free(start: NonNull<Node>) {
            atomic::fence(Ordering::Acquire);
            // SAFETY: nothing else refers to the block, which was a `Vec` of this capacity.
            unsafe {
                let document = start.cast::<Document>().read();
                drop(Vec::from_raw_parts(start.as_ptr(), 0, document.capacity as usize));
            }
        }

        let start = self.start();
        if self.document().handles.fetch_sub(1, Ordering::Release) == 1 {
            // SAFETY: this was the last handle.
            unsafe { free(start) }
        }
    }
}
