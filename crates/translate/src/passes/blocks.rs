//! Lays the profile's graph out as the first IR.
//!
//! The nodes go in reverse postorder, with a node's likeliest successor straight after it, so only
//! the edges that close a cycle point backwards. An edge that no path has taken becomes an exit,
//! even to code that the trace has, since ways that join lose what is known along each.
//! An indirect branch is compared with each target that was learned, and any other
//! target leaves before the branch, when nothing has been pushed or popped.

use std::cmp::Reverse;

use iced_x86::Code;
use underpass_abi::sys::{UP_EXIT_UNKNOWN_TARGET, UP_EXIT_UNSUPPORTED, UP_POINT_CALL};

use crate::context::Place;
use crate::ir::{ALWAYS, Body, Cut, Input, Label, Match, Op, Target};
use crate::profile::Profile;
use crate::step::Kind;

/// A place that control can go to, with its node if the profile has one.
type Edge = (Place, Option<u32>);

#[derive(Clone, Copy, Default)]
struct Vertex {
    /// Its part of `Graph::edges`, the likeliest first.
    edges: (u32, u32),
    /// The kind of exit that stands in for it.
    cut: Option<u32>,
    /// The edges that lead here from earlier nodes.
    entries: u32,
    is_open: bool,
    is_head: bool,
}

struct Graph {
    vertices: Vec<Vertex>,
    edges: Vec<Edge>,
    order: Vec<u32>,
}

impl Graph {
    fn search(profile: &Profile, cuts: &[Cut]) -> Self {
        let mut graph = Self {
            vertices: vec![Vertex::default(); profile.len()],
            edges: Vec::with_capacity(2 * profile.len()),
            order: Vec::with_capacity(profile.len()),
        };
        for &(number, kind) in cuts {
            graph.vertices[number as usize].cut = Some(kind);
        }
        let entry = profile.number(profile.entry());
        let mut stack = Vec::with_capacity(profile.len());
        stack.extend(entry.map(|entry| graph.open(profile, entry as u32)));
        while let Some((open, rest)) = stack.last_mut() {
            let vertex = &mut graph.vertices[*open as usize];
            if *rest == vertex.edges.0 {
                vertex.is_open = false;
                graph.order.push(*open);
                stack.pop();
                continue;
            }
            // The least likely successor is finished first, and so is placed last.
            *rest -= 1;
            let Some(number) = graph.edges[*rest as usize].1 else {
                continue;
            };
            match &mut graph.vertices[number as usize] {
                vertex if vertex.is_open => vertex.is_head = true,
                vertex if vertex.entries > 0 => vertex.entries += 1,
                _ => stack.push(graph.open(profile, number)),
            }
        }
        graph.order.reverse();
        graph
    }

    /// Finds a node's edges. Returns its number, and where they end.
    fn open(&mut self, profile: &Profile, number: u32) -> (u32, u32) {
        let (node, vertex) = (
            &profile.nodes[number as usize],
            &mut self.vertices[number as usize],
        );
        let edge = |place| {
            (
                place,
                profile
                    .number_after(number as usize, place)
                    .map(|to| to as u32),
            )
        };
        let start = self.edges.len();
        match node.step.kind {
            _ if vertex.cut.is_some() => {}
            Kind::SystemCall | Kind::Unsupported => {}
            Kind::Jump => self.edges.push(edge(node.taken())),
            Kind::Branch => self.edges.extend(profile.ways(number as usize)),
            Kind::Call | Kind::IndirectCall | Kind::IndirectJump | Kind::Return => {
                self.edges.extend(node.targets.iter().copied().map(edge));
            }
            _ => self.edges.push(edge(node.next())),
        }
        if self.edges.len() > start + 1 {
            let visits = |to: u32| profile.nodes[to as usize].visits;
            self.edges[start..].sort_by_key(|&(_, to)| Reverse(to.map(visits)));
        }
        vertex.edges = (start as u32, self.edges.len() as u32);
        (vertex.entries, vertex.is_open) = (1, true);
        (number, vertex.edges.1)
    }
}

struct Writer<'a> {
    input: &'a Input<'a>,
    graph: &'a Graph,
    body: Body,
    /// By node, the label of its head once that has been placed.
    heads: Vec<Option<Label>>,
    /// The node whose code comes after the current one's.
    next: Option<u32>,
}

pub(crate) fn run(input: &Input<'_>, cuts: &[Cut]) -> Body {
    let profile = input.profile;
    let graph = Graph::search(profile, cuts);
    let mut writer = Writer {
        input,
        graph: &graph,
        body: Body::new(profile.len()),
        heads: vec![None; profile.len()],
        next: graph.order.first().copied(),
    };
    writer.go((profile.entry(), writer.next), true);
    let mut follows_branch = false;
    for (position, &number) in graph.order.iter().enumerate() {
        writer.next = graph.order.get(position + 1).copied();
        writer.node(number, follows_branch);
        follows_branch = input.node(number).step.kind == Kind::Branch;
    }
    writer.body
}

impl Writer<'_> {
    fn put(&mut self, op: Op) {
        self.body.ops.push(op);
    }

    fn node(&mut self, number: u32, follows_branch: bool) {
        let (node, vertex) = (
            self.input.node(number),
            self.graph.vertices[number as usize],
        );
        let falls = self.body.ops.last().is_none_or(Op::falls_through);
        if follows_branch || vertex.entries > 1 || !falls {
            self.put(Op::Label(number));
        }
        if vertex.is_head {
            let head = self.body.new_label();
            self.heads[number as usize] = Some(head);
            self.body
                .ops
                .extend([Op::At(node.place), Op::Head(head, 0)]);
        }
        if let Some(kind) = vertex.cut {
            return self.exit(ALWAYS, node.place, kind);
        }
        let edges = &self.graph.edges[vertex.edges.0 as usize..vertex.edges.1 as usize];
        if node.step.kind == Kind::Call && edges.is_empty() {
            return self.exit(ALWAYS, node.place, UP_EXIT_UNKNOWN_TARGET);
        }
        self.put(Op::Original(number));
        match node.step.kind {
            Kind::SystemCall => self.exit(ALWAYS, node.next(), UP_POINT_CALL),
            Kind::Unsupported => self.exit(ALWAYS, node.place, UP_EXIT_UNSUPPORTED),
            Kind::Branch => self.branch(number, [edges[0], edges[1]]),
            Kind::IndirectCall | Kind::IndirectJump | Kind::Return => self.indirect(number, edges),
            _ => self.go(edges[0], true),
        }
    }

    fn exit(&mut self, condition: Code, place: Place, kind: u32) {
        self.body
            .ops
            .extend([Op::At(place), Op::Exit(condition, kind, None)]);
    }

    fn jump(&mut self, condition: Code, (place, to): Edge) {
        match to.map(|to| (to, self.heads[to as usize])) {
            None => (self.body.ops).extend(Op::unseen(condition, place, self.input.profile)),
            Some((to, None)) => self.put(Op::Jump(condition, to)),
            Some((_, Some(head))) => {
                // The budget can end the trace here. Before a branch, that is at the branch.
                self.body
                    .ops
                    .extend((condition == ALWAYS).then_some(Op::At(place)));
                self.put(Op::Jump(condition, head));
            }
        }
    }

    /// Takes an edge for certain. `last` says that nothing more of this node follows.
    fn go(&mut self, edge: Edge, last: bool) {
        if !last || edge.1.is_none() || edge.1 != self.next {
            self.jump(ALWAYS, edge);
        }
    }

    fn branch(&mut self, number: u32, edges: [Edge; 2]) {
        let node = self.input.node(number);
        let mut condition = node.step.instruction.code().as_near_branch();
        let [mut taken, mut fallen] = edges;
        if taken.0 != node.taken() {
            (taken, fallen) = (fallen, taken);
        }
        // A loop that seldom goes round pays the budget only when it does.
        let visits = |(_, to): Edge| to.map_or(0, |to| self.input.node(to).visits);
        let is_back = |(_, to): Edge| to.is_some_and(|to| self.heads[to as usize].is_some());
        let seldom_loops = is_back(taken) && !is_back(fallen) && visits(fallen) > node.visits / 3;
        if taken.1.is_some() && (taken.1 == self.next || fallen.1.is_none() || seldom_loops) {
            condition = condition.negate_condition_code();
            (taken, fallen) = (fallen, taken);
        }
        self.jump(condition, taken);
        self.go(fallen, true);
    }

    fn indirect(&mut self, number: u32, edges: &[Edge]) {
        if edges.is_empty() {
            self.put(Op::Exit(
                ALWAYS,
                UP_EXIT_UNKNOWN_TARGET,
                Some(Target::Pending),
            ));
        }
        for (position, &edge) in edges.iter().enumerate() {
            let otherwise = (position + 1 < edges.len()).then(|| self.body.new_label());
            self.put(Op::Match(Match {
                target: Target::Pending,
                expected: self.input.objects.absolute(edge.0.ip, edge.0.ip),
                is_loaded: false,
                kept: None,
                otherwise,
            }));
            self.put(Op::Transfer(number));
            self.go(edge, otherwise.is_none());
            if let Some(label) = otherwise {
                self.body
                    .ops
                    .extend([Op::Label(label), Op::At(self.input.node(number).place)]);
            }
        }
    }
}
