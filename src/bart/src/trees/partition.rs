//! The cells that a tree and its proposed successor cut the data into.
//!
//! Each cell lies in one leaf of each tree, so one set of sums scores both trees, and one change
//! per cell moves the data from the first to whichever is kept.

use recurtrees_core::Rule;

use super::{Path, Tree};

/// Split number k keeps in `cell` the units that go left, and moves the rest to cell k + 1.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub rule: Rule,
    pub cell: u16,
}

#[derive(Clone, Default)]
pub struct Partition {
    pub splits: Vec<Split>,
    /// For each cell, its leaf in the old tree and in the new.
    pub leaves: Vec<[u8; 2]>,
}

impl Partition {
    fn clear(&mut self) {
        self.splits.clear();
        self.leaves.clear();
        self.leaves.push([0, 0]);
    }

    /// The cells for what goes left and right.
    fn split(&mut self, rule: Rule, cell: usize) -> [usize; 2] {
        self.splits.push(Split {
            rule,
            cell: cell as u16,
        });
        self.leaves.push([0, 0]);
        [cell, self.splits.len()]
    }

    pub fn set_to_leaves(&mut self, tree: &Tree) {
        self.clear();
        self.follow(tree, 0, 0);
    }

    fn follow(&mut self, tree: &Tree, node: usize, cell: usize) {
        if tree.nodes[node].is_leaf() {
            self.leaves[cell] = [node as u8; 2];
            return;
        }
        let [left, right] = self.split(tree.nodes[node].rule, cell);
        self.follow(tree, node + 1, left);
        self.follow(tree, tree.right(node), right);
    }

    pub fn set_to_overlay(&mut self, trees: [&Tree; 2], path: &mut Path) {
        self.clear();
        path.move_to(trees[0], 0);
        self.overlay(trees, [Cursor::default(); 2], 0, path);
    }

    fn overlay(&mut self, trees: [&Tree; 2], mut at: [Cursor; 2], cell: usize, path: &mut Path) {
        let rules = |at: [Cursor; 2]| [0, 1].map(|tree| at[tree].rule(trees[tree]));
        // Until the trees part, no rule can have been settled by those above it.
        if at[0].depth != path.depth() || at[1].depth != path.depth() {
            at = [0, 1].map(|tree| at[tree].past_settled_rules(trees[tree], path));
        }
        let rule = match rules(at) {
            [None, None] => {
                self.leaves[cell] = at.map(|cursor| cursor.node as u8);
                return;
            }
            // The shallower rule goes first, so that subtrees common to both trees line up again.
            [Some(_), Some(new)] if at[1].depth < at[0].depth => new,
            [Some(rule), _] | [None, Some(rule)] => rule,
        };
        let (cells, sides, next) = (self.split(rule, cell), path.sides(rule), rules(at));
        for side in 0..2 {
            let children = [0, 1].map(|tree| match next[tree] == Some(rule) {
                true => at[tree].child(trees[tree], side),
                false => at[tree],
            });
            path.push(rule, sides[side]);
            self.overlay(trees, children, cells[side], path);
            path.pop();
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    node: usize,
    depth: usize,
}

impl Cursor {
    fn rule(self, tree: &Tree) -> Option<Rule> {
        let node = tree.nodes[self.node];
        (!node.is_leaf()).then_some(node.rule)
    }

    fn child(self, tree: &Tree, side: usize) -> Self {
        let node = if side == 0 {
            self.node + 1
        } else {
            tree.right(self.node)
        };
        Self {
            node,
            depth: self.depth + 1,
        }
    }

    fn past_settled_rules(mut self, tree: &Tree, path: &Path) -> Self {
        while let Some(rule) = self.rule(tree) {
            match path.sides(rule).iter().position(|side| side.is_empty()) {
                Some(empty) => self = self.child(tree, 1 - empty),
                None => break,
            }
        }
        self
    }
}
