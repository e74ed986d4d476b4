use recurtrees_core::{Error, Result, Rule};

/// Growth past this is refused. The paper's prior gives such a tree no practical chance.
pub const MAX_LEAVES: usize = 32;
pub const MAX_NODES: usize = 2 * MAX_LEAVES - 1;

const LEAF: Rule = Rule {
    variable: u16::MAX,
    first: 0,
    span: 0,
};

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Node {
    pub rule: Rule,
    /// The index of the right child. The left one is the next node.
    pub right: u8,
    pub value: f32,
}

impl Node {
    const EMPTY_LEAF: Self = Self {
        rule: LEAF,
        right: 0,
        value: 0.0,
    };

    #[inline(always)]
    pub fn is_leaf(&self) -> bool {
        self.rule.variable == LEAF.variable
    }
}

/// A binary tree, in preorder.
#[derive(Clone, PartialEq, Debug)]
pub struct Tree {
    pub nodes: Vec<Node>,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            nodes: vec![Node::EMPTY_LEAF],
        }
    }
}

impl Tree {
    pub fn copy_from(&mut self, other: &Self) {
        self.nodes.clone_from(&other.nodes);
    }

    pub fn leaves(&self) -> usize {
        self.nodes.len().div_ceil(2)
    }

    pub fn leaf_values(&self) -> impl Iterator<Item = f32> + Clone {
        self.nodes
            .iter()
            .filter(|node| node.is_leaf())
            .map(|node| node.value)
    }

    pub fn shift(&mut self, shift: f32) {
        self.nodes.iter_mut().for_each(|node| node.value += shift);
    }

    pub fn rules(&self) -> impl Iterator<Item = Rule> {
        let splits = self.nodes.iter().filter(|node| !node.is_leaf());
        splits.map(|node| node.rule)
    }

    pub fn variables(&self) -> impl Iterator<Item = usize> {
        self.rules().map(|rule| rule.variable.into())
    }

    /// Variables past the end of `marked` are not marked.
    pub fn uses_any(&self, marked: &[bool]) -> bool {
        self.variables()
            .any(|variable| marked.get(variable) == Some(&true))
    }

    pub fn right(&self, node: usize) -> usize {
        self.nodes[node].right.into()
    }

    /// Bit `i` is set if node `i` qualifies.
    pub fn nodes_where(&self, qualifies: impl Fn(&Node) -> bool) -> u64 {
        self.nodes
            .iter()
            .rfold(0, |nodes, node| nodes << 1 | u64::from(qualifies(node)))
    }

    /// The index past the subtree at `node`.
    pub fn end(&self, mut node: usize) -> usize {
        while !self.nodes[node].is_leaf() {
            node = self.right(node);
        }
        node + 1
    }

    pub fn grow(&mut self, leaf: usize, rule: Rule) {
        self.nodes.extend([Node::EMPTY_LEAF; 2]);
        for index in (leaf + 3..self.nodes.len()).rev() {
            self.nodes[index] = self.nodes[index - 2];
        }
        self.shift_children_after(leaf, 2);
        let branch = Node {
            rule,
            right: leaf as u8 + 2,
            value: 0.0,
        };
        self.nodes[leaf..][..3].copy_from_slice(&[branch, Node::EMPTY_LEAF, Node::EMPTY_LEAF]);
    }

    pub fn prune(&mut self, twig: usize) {
        self.nodes.drain(twig + 1..twig + 3);
        self.nodes[twig] = Node::EMPTY_LEAF;
        self.shift_children_after(twig, -2);
    }

    fn shift_children_after(&mut self, index: usize, shift: i8) {
        for node in &mut self.nodes {
            node.right = node
                .right
                .wrapping_add_signed(shift * i8::from(usize::from(node.right) > index));
        }
    }

    /// Sets the right children under `node`, and returns the index past its subtree.
    fn link(&mut self, node: usize) -> usize {
        if self.nodes[node].is_leaf() {
            return node + 1;
        }
        let right = self.link(node + 1);
        self.nodes[node].right = right as u8;
        self.link(right)
    }

    #[inline(always)]
    pub fn value_at(&self, bins: &[u8]) -> f32 {
        let mut index = 0;
        loop {
            let node = &self.nodes[index];
            if node.is_leaf() {
                return node.value;
            }
            let left = node.rule.goes_left(bins[usize::from(node.rule.variable)]);
            index = if left { index + 1 } else { node.right.into() };
        }
    }
}

/// Trees one after another, as they are stored: for each node in preorder, its rule as
/// `variable << 16 | first << 8 | span` (variable 65535 marks a leaf) and its leaf value.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Packed {
    pub rules: Vec<u32>,
    pub values: Vec<f32>,
}

impl Packed {
    pub fn extend<'a>(&mut self, trees: impl IntoIterator<Item = &'a Tree>) {
        for node in trees.into_iter().flat_map(|tree| &tree.nodes) {
            let Rule {
                variable,
                first,
                span,
            } = node.rule;
            self.rules
                .push(u32::from(variable) << 16 | u32::from(first) << 8 | u32::from(span));
            self.values
                .push(if node.is_leaf() { node.value } else { 0.0 });
        }
    }

    pub fn unpack(&self, variables: usize) -> Result<Vec<Tree>> {
        let damaged = || Error::Invalid("The stored trees are damaged.".into());
        let (mut trees, mut nodes, mut open) = (Vec::new(), Vec::new(), 1);
        for (&code, &value) in self.rules.iter().zip(&self.values) {
            let rule = Rule {
                variable: (code >> 16) as u16,
                first: (code >> 8) as u8,
                span: code as u8,
            };
            let node = Node {
                rule,
                right: 0,
                value,
            };
            nodes.push(node);
            open += if node.is_leaf() { -1 } else { 1 };
            let known = node.is_leaf() || usize::from(rule.variable) < variables;
            if !known || nodes.len() > MAX_NODES {
                return Err(damaged());
            }
            if open == 0 {
                let mut tree = Tree {
                    nodes: nodes.clone(),
                };
                tree.link(0);
                trees.push(tree);
                nodes.clear();
                open = 1;
            }
        }
        if nodes.is_empty() {
            Ok(trees)
        } else {
            Err(damaged())
        }
    }
}
