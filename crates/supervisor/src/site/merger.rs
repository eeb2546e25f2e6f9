//! Translates fragments as one, once their links have cost a good part of that.

use std::rc::Rc;

use underpass_model::Work;

use super::Site;
use crate::book::{Fragment, Key};
use crate::turn::Turn;

/// Fragments are merged up to this many instructions.
const MAX_MERGED: u32 = 6_000;
/// A link is merged along with one that has been taken up to this many times as often.
const MAX_RARITY: u32 = 8;
/// A site is settled after this many runs that reach a call, with at least this many for each miss.
const SETTLING_RUNS: u64 = 256;
const RUNS_PER_MISS: u64 = 8;

/// A link that has asked, and how often it had been taken then.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Link {
    from: Key,
    to: Key,
    hits: u32,
}

/// The fragments that busy links join to `link`, and the hits of those links. The first fragment
/// leads to all the others.
fn group(link: Link, links: &[Link], size: impl Fn(Key) -> u32) -> (Vec<Key>, u32) {
    let (mut keys, mut hits) = (vec![link.from, link.to], link.hits);
    let mut room = MAX_MERGED.saturating_sub(size(link.from) + size(link.to));
    loop {
        let busy = links.iter().filter(|it| it.hits >= link.hits / MAX_RARITY);
        let mut joiners =
            busy.filter_map(
                |it| match (keys.contains(&it.from), keys.contains(&it.to)) {
                    (true, false) => Some((it.hits, it.to, keys.len())),
                    (false, true) if it.to == keys[0] => Some((it.hits, it.from, 0)),
                    _ => None,
                },
            );
        let Some((more, key, position)) = joiners.find(|&(_, key, _)| size(key) <= room) else {
            return (keys, hits);
        };
        keys.insert(position, key);
        (room, hits) = (room - size(key), hits.saturating_add(more));
    }
}

impl Site {
    /// Whether the fragments that its links have asked about would fit into one.
    pub(super) fn can_be_merged(&self) -> bool {
        let is_busy = |key: &Key| self.links.iter().any(|it| [it.from, it.to].contains(key));
        let busy = self.installed.iter().filter(|(key, _)| is_busy(key));
        busy.map(|(_, (fragment, _))| fragment.size).sum::<u32>() <= MAX_MERGED
    }

    /// Whether most of its runs since the latest install, and enough to tell, have reached a call.
    pub fn is_settled(&self) -> bool {
        let counts = [self.census, self.at_install].map(|it| it.counts.bypassed);
        let bypassed = counts[0].saturating_sub(counts[1]);
        bypassed >= SETTLING_RUNS && bypassed >= RUNS_PER_MISS * self.recent_misses()
    }

    pub(super) fn merge(&mut self, turn: &mut Turn<'_>) {
        let (question, context) = (turn.question, turn.context);
        self.merger_ns = None;
        let ends = [question.fragment, question.linked].map(|id| self.keys.get(&id).copied());
        let ([Some(from), Some(to)], Some(shared)) = (ends, self.book.clone()) else {
            return;
        };
        let hits = question.hits;
        let link = Link { from, to, hits };
        self.links.retain(|it| it.to != to);
        self.links.push(link);
        let (keys, hits) = group(link, &self.links, |key| self.installed[&key].0.size);
        let parts = Vec::from_iter(keys.iter().map(|key| Rc::clone(&self.installed[key].0)));

        let first = &parts[0];
        let latest = shared.borrow().get(first.key);
        if let Some(latest) = latest.filter(|it| it.id != first.id) {
            // Another process has been here first.
            let _ = self.reuse(&latest, turn);
            return;
        }
        let size = parts.iter().map(|part| part.size).sum::<u32>();
        let walks = all_walks(&parts);
        // What a site that is complete still loses, it loses by its links.
        let is_urgent = !turn.profits && self.is_settled();
        if size > MAX_MERGED
            || walks.len() == first.walks.len()
            || hits < (context.policy).links_to_merge(&context.costs, size as usize, is_urgent)
        {
            return;
        }
        let cost_ns = turn.cost_ns(Work::Learn(size as usize));
        // A path that most runs lack loses more than a link.
        if turn.lacks_usual_path || !turn.pay(cost_ns) {
            self.merger_ns = Some(cost_ns).filter(|_| !turn.lacks_usual_path);
            return;
        }
        let mut book = shared.borrow_mut();
        let Ok(fragment) = turn.translate(&mut book, first.key, walks) else {
            return;
        };
        if self.install(&fragment, turn).is_ok() {
            let absorbed = keys[1..].iter().filter(|&&key| key != Key::ROOT);
            absorbed.for_each(|&key| book.absorb(key));
            book.add(fragment);
            drop(book);
            turn.publish(&shared);
            self.links.retain(|it| !keys[1..].contains(&it.to));
            let inner = self.links.iter_mut().filter(|it| keys.contains(&it.from));
            inner.for_each(|it| it.from = first.key);
        }
    }
}

fn all_walks(parts: &[Rc<Fragment>]) -> Vec<u32> {
    let mut walks = Vec::new();
    for &walk in parts.iter().flat_map(|part| &part.walks) {
        if !walks.contains(&walk) {
            walks.push(walk);
        }
    }
    walks
}

#[cfg(test)]
mod tests {
    use underpass_translate::Place;

    use super::*;

    #[test]
    fn a_group_takes_in_busy_links_on_both_sides_while_it_has_room() {
        let key = |ip| Key::new(Place::new(ip, 0), None);
        let links = [
            (1, 2, 900),
            (2, 3, 1_000),
            (3, 4, 500),
            (3, 5, 10),
            (6, 3, 800),
        ];
        let links = links.map(|(from, to, hits)| Link {
            from: key(from),
            to: key(to),
            hits,
        });
        let whole = ([1, 2, 3, 4].map(key).to_vec(), 2_400);
        assert_eq!(group(links[1], &links, |_| 100), whole);
        let part = ([1, 2, 3].map(key).to_vec(), 1_900);
        assert_eq!(group(links[1], &links, |_| MAX_MERGED / 3), part);
    }
}
