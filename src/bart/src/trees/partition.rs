//! The cells that a tree and its proposed successor cut the data into.
//!
//! Each cell lies in one leaf of each tree, so one set of sums scores both trees, and one change
//! per cell moves the data from the first to whichever is kept.

use recurtrees_core::Rule;

use super::{Ancestors, MAX_NODES, Tree};

/// Split number k keeps in `cell` the units that go left, and moves the rest to cell k + 1.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub rule: Rule,
    pub cell: u8,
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
            cell: cell as u8,
        });
        self.leaves.push([0, 0]);
        [cell, self.splits.len()]
    }

    pub fn set_to_leaves(&mut self, tree: &Tree) {
        self.follow(tree, None);
    }

    /// The trees differ only at and below `node`, where `path` ends. Returns false if there are
    /// more cells than a byte can number.
    pub fn set_to_overlay(&mut self, trees: [&Tree; 2], node: usize, path: &mut Ancestors) -> bool {
        let cell = self.follow(trees[0], Some((node, trees[1])));
        match trees.map(|tree| tree.end(node) - node) {
            sizes @ ([1, 3] | [3, 1]) => {
                let cells = self.split(trees[usize::from(sizes[1] == 3)].nodes[node].rule, cell);
                for (cell, child) in cells.into_iter().zip(1..) {
                    self.leaves[cell] = sizes.map(|size| (node + child * (size / 3)) as u8);
                }
            }
            _ => self.overlay(
                trees,
                [Cursor {
                    node,
                    depth: path.depth(),
                }; 2],
                cell,
                path,
            ),
        }
        self.splits.len() <= u8::MAX.into()
    }

    /// Splits as `tree` does, but not at and below the node where another tree parts from it.
    /// Returns that node's cell.
    fn follow(&mut self, tree: &Tree, parting: Option<(usize, &Tree)>) -> usize {
        self.clear();
        let (mut cells, mut index, mut shift) = ([0; MAX_NODES + 1], 0, 0);
        while let Some(node) = tree.nodes.get(index) {
            let cell = cells[index];
            if let Some((parts_at, other)) = parting
                && parts_at == index
            {
                (index, shift) = (
                    tree.end(index),
                    other.nodes.len().wrapping_sub(tree.nodes.len()),
                );
                continue;
            }
            if node.is_leaf() {
                self.leaves[usize::from(cell)] = [index as u8, index.wrapping_add(shift) as u8];
            } else {
                cells[index + 1] = cell;
                cells[usize::from(node.right)] = self.split(node.rule, cell.into())[1] as u8;
            }
            index += 1;
        }
        parting.map_or(0, |(node, _)| cells[node].into())
    }

    fn overlay(
        &mut self,
        trees: [&Tree; 2],
        mut at: [Cursor; 2],
        cell: usize,
        path: &mut Ancestors,
    ) {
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

#[derive(Clone, Copy)]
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

    fn past_settled_rules(mut self, tree: &Tree, path: &Ancestors) -> Self {
        while let Some(rule) = self.rule(tree) {
            match path.sides(rule).iter().position(|side| side.is_empty()) {
                Some(empty) => self = self.child(tree, 1 - empty),
                None => break,
            }
        }
        self
    }
}
