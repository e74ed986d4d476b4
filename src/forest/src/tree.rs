//! A grown tree as one run of bytes, read in place.

use recurtrees_core::{Error, Result, Rule};
use serde::Deserialize;

use crate::curve::{Jump, pack, unpack};
use crate::units::{BINS, Units};

/// A node's children are `left` and `left + 1`. A leaf has `left == 0`.
#[derive(Clone, Copy)]
pub struct Split {
    pub rule: Rule,
    pub left: u32,
}

impl From<u64> for Split {
    #[inline(always)]
    fn from(word: u64) -> Self {
        let rule = Rule {
            variable: word as u16,
            first: (word >> 16) as u8,
            span: (word >> 24) as u8,
        };
        Self {
            rule,
            left: (word >> 32) as u32,
        }
    }
}

/// What a node holds besides its split, kept apart so that routing reads little memory.
#[derive(Clone, Copy)]
enum Detail {
    Parent,
    FirstByte,
    EndByte,
    Risk,
}

const DETAILS: usize = 4;

#[derive(Clone, Copy, Deserialize)]
pub struct Tree<'a> {
    splits: &'a [u8],
    details: &'a [u8],
    /// Tables of each level's rank, on which the rules of categories work.
    ranks: &'a [u8],
    /// In a tree of curves, a leaf's own jumps and, for any node, its parent's at times when it has
    /// nobody at risk. In a tree of rates, a leaf's rates.
    contents: &'a [u8],
}

impl<'a> Tree<'a> {
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|_| Error::Invalid("The forest is damaged.".into()))
    }

    pub fn nodes(&self) -> usize {
        self.splits.len() / 8
    }

    #[inline(always)]
    pub fn split(&self, node: u32) -> Split {
        self.word(node).into()
    }

    #[inline(always)]
    fn word(&self, node: u32) -> u64 {
        u64::from_le_bytes(self.splits.as_chunks().0[node as usize])
    }

    fn detail(&self, node: u32, detail: Detail) -> u32 {
        u32::from_le_bytes(self.details.as_chunks().0[node as usize * DETAILS + detail as usize])
    }

    /// How far the leaf lies above the tree's root, on the scale that out-of-bag scores rank.
    pub(crate) fn risk(&self, leaf: u32) -> f32 {
        f32::from_bits(self.detail(leaf, Detail::Risk))
    }

    /// Replaces `jumps` with the leaf's, sorted.
    pub(crate) fn curve(&self, leaf: u32, jumps: &mut Vec<Jump>) {
        jumps.clear();
        unpack(self.contents(leaf), jumps);
        self.inherit(leaf, jumps);
    }

    /// Merges what the node's ancestors borrowed into its own sorted `jumps`.
    pub(crate) fn inherit(&self, mut node: u32, jumps: &mut Vec<Jump>) {
        let own = jumps.len();
        while node != 0 {
            node = self.detail(node, Detail::Parent);
            unpack(self.contents(node), jumps);
        }
        if jumps.len() > own {
            jumps.sort_by_key(|jump| jump.key);
        }
    }

    pub(crate) fn contents(&self, node: u32) -> &[u8] {
        let (first, end) = (
            self.detail(node, Detail::FirstByte),
            self.detail(node, Detail::EndByte),
        );
        &self.contents[first as usize..end as usize]
    }

    /// The child that takes this unit.
    #[inline(always)]
    pub(crate) fn child(&self, units: &Units, split: Split, unit: u32) -> u32 {
        let rank = if self.ranks.len() == BINS {
            units.bin(unit, split.rule.variable)
        } else {
            let variable = split.rule.variable;
            self.ranks[units.variables[variable as usize].table * BINS + units.code(unit, variable)]
        };
        split.left + u32::from(!split.rule.goes_left(rank))
    }

    /// Replaces `leaves` with the leaf of each of `members`.
    pub(crate) fn route(&self, units: &Units, members: &[u32], leaves: &mut Vec<u32>) {
        leaves.clear();
        leaves.resize(members.len(), 0);
        self.descend(units, leaves, |place, _| members[place]);
    }

    /// Moves each of `nodes` down to a leaf. `source(place, variable)` is the unit whose bin decides.
    #[inline(always)]
    pub(crate) fn descend(
        &self,
        units: &Units,
        nodes: &mut [u32],
        source: impl Fn(usize, u16) -> u32,
    ) {
        // A block descends level by level, so that no step waits for the one before or branches.
        const BLOCK: usize = 256;
        let tree = *self;
        for (block, nodes) in nodes.chunks_mut(BLOCK).enumerate() {
            let (mut moving, mut splits, mut count) = ([0u8; BLOCK], [0u64; BLOCK], 0);
            for (place, &node) in nodes.iter().enumerate() {
                let word = tree.word(node);
                (moving[count % BLOCK], splits[count % BLOCK]) = (place as u8, word);
                count += usize::from(Split::from(word).left != 0);
            }
            let mut reached = [0; BLOCK];
            reached[..nodes.len()].copy_from_slice(nodes);
            while count > 0 {
                let mut kept = 0;
                for index in 0..count.min(BLOCK) {
                    let (place, split) = (moving[index], Split::from(splits[index]));
                    let unit = source(block * BLOCK + place as usize, split.rule.variable);
                    let child = tree.child(units, split, unit);
                    let word = tree.word(child);
                    reached[place as usize] = child;
                    (moving[kept % BLOCK], splits[kept % BLOCK]) = (place, word);
                    kept += usize::from(Split::from(word).left != 0);
                }
                count = kept;
            }
            nodes.copy_from_slice(&reached[..nodes.len()]);
        }
    }
}

/// A tree being grown. It starts as a root.
pub(crate) struct TreeBuilder {
    splits: Vec<[u8; 8]>,
    details: Vec<[u8; 4]>,
    pub ranks: Vec<[u8; BINS]>,
    contents: Vec<u8>,
}

impl TreeBuilder {
    pub fn new(ranks: Vec<[u8; BINS]>) -> Self {
        Self {
            splits: vec![[0; 8]],
            details: vec![[0; 4]; DETAILS],
            ranks,
            contents: Vec::new(),
        }
    }

    /// Gives `node` two children, and returns the left one.
    pub fn branch(&mut self, node: u32, rule: Rule) -> u32 {
        let left = self.splits.len() as u32;
        let word = u64::from(rule.variable)
            | u64::from(rule.first) << 16
            | u64::from(rule.span) << 24
            | u64::from(left) << 32;
        self.splits[node as usize] = word.to_le_bytes();
        self.splits.extend([[0; 8]; 2]);
        self.details.extend([[0; 4]; 2 * DETAILS]);
        self.set(left, Detail::Parent, node);
        self.set(left + 1, Detail::Parent, node);
        left
    }

    pub fn set_jumps(&mut self, node: u32, jumps: &[Jump]) {
        self.set_contents(node, |bytes| pack(jumps, bytes));
    }

    pub fn set_contents(&mut self, node: u32, append: impl FnOnce(&mut Vec<u8>)) {
        self.set(node, Detail::FirstByte, self.contents.len() as u32);
        append(&mut self.contents);
        self.set(node, Detail::EndByte, self.contents.len() as u32);
    }

    /// Whether a rule sends a unit of the tree's own sample left.
    pub fn goes_left(&self, units: &Units, rule: Rule) -> impl Fn(u32) -> bool {
        let ranks = &self.ranks[units.variables[rule.variable as usize].table];
        move |unit| rule.goes_left(ranks[units.bin(unit, rule.variable) as usize])
    }

    pub fn set_risk(&mut self, leaf: u32, risk: f64) {
        self.set(leaf, Detail::Risk, (risk as f32).to_bits());
    }

    fn set(&mut self, node: u32, detail: Detail, value: u32) {
        self.details[node as usize * DETAILS + detail as usize] = value.to_le_bytes();
    }

    pub fn view(&self) -> Tree<'_> {
        Tree {
            splits: self.splits.as_flattened(),
            details: self.details.as_flattened(),
            ranks: self.ranks.as_flattened(),
            contents: &self.contents,
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let tree = self.view();
        let parts = [tree.splits, tree.details, tree.ranks, tree.contents];
        let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.len() + 5).sum());
        for part in parts {
            // A length, then the bytes: what `from_bytes` borrows.
            bytes = postcard::to_extend(&part.len(), bytes).expect("a vector can grow");
            bytes.extend_from_slice(part);
        }
        bytes
    }
}
