//! Translates fragments as one, once their links have cost a good part of that.

use std::rc::Rc;

use underpass_abi::sys::up_link_count;
use underpass_model::Work;

use super::state::{Answer, Baseline, Site};
use crate::book::{Fragment, Key};
use crate::turn::Turn;

/// Fragments are merged up to this many instructions.
const MAX_MERGED: u32 = 6_000;
/// A link is merged along with one that has been taken up to this many times as often.
const MAX_RARITY: f64 = 8.0;
/// Links with this many times fewer hits than the one that asks are not looked at.
const MAX_NEGLECT: u32 = 128;

/// A link, since the baseline of the fragment that it leads to.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Link {
    from: Key,
    to: Key,
    hits: u32,
    /// Its hits for each of the site's runs.
    rate: f64,
}

/// The fragments that busy links join to `link`, and the hits of those links. The first fragment
/// leads to all the others.
fn group(link: Link, links: &[Link], size: impl Fn(Key) -> u32) -> (Vec<Key>, u32) {
    let (mut keys, mut hits) = (vec![link.from, link.to], link.hits);
    let mut room = MAX_MERGED.saturating_sub(size(link.from) + size(link.to));
    loop {
        let busy = links.iter().filter(|it| it.rate >= link.rate / MAX_RARITY);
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
    fn link(&self, count: &up_link_count) -> Option<Link> {
        let (from, to) = (*self.keys.get(&count.from)?, *self.keys.get(&count.to)?);
        let baseline = self.installed[&to].baseline;
        let hits = count.hits.saturating_sub(baseline.hits);
        let rate =
            f64::from(hits) / self.site_runs().saturating_sub(baseline.site_runs).max(1) as f64;
        (from != to).then_some(Link {
            from,
            to,
            hits,
            rate,
        })
    }

    /// For fragments that have been merged into another, and so run less from now on.
    fn count_anew(&mut self, keys: &[Key], counts: &[up_link_count]) {
        let site_runs = self.site_runs();
        for &up_link_count { to, hits, .. } in counts {
            let key = self.keys.get(&to).filter(|key| keys.contains(key));
            if let Some(installed) = key.and_then(|key| self.installed.get_mut(key)) {
                installed.baseline = Baseline { hits, site_runs };
            }
        }
    }

    /// Returns an answer if that needs no verdict.
    pub(super) fn merge(&mut self, turn: &mut Turn<'_>) -> Option<Answer> {
        let (question, context) = (turn.question, turn.context);
        self.merger_ns = None;
        if self.pulse.is_idle {
            return None;
        }
        let least_hits = question.hits / MAX_NEGLECT;
        let counts = (context.device).links(question.event.process, self.ip, least_hits);
        let counts = counts.unwrap_or_default();
        let links = Vec::from_iter(counts.iter().filter_map(|count| self.link(count)));
        let busiest = links.iter().max_by(|a, b| a.rate.total_cmp(&b.rate));
        let asker = self.keys.get(&question.linked);
        let asker = links.iter().find(|link| Some(&link.to) == asker);
        let is_busy = |link: &&Link| busiest.is_some_and(|it| link.rate >= it.rate / MAX_RARITY);
        let size = |key| self.installed[&key].fragment.size;
        let busy_size: u32 = links.iter().filter(is_busy).map(|it| size(it.to)).sum();
        let is_loop = |it: &up_link_count| it.to == question.linked && it.from == it.to;
        self.can_be_merged = busy_size <= MAX_MERGED && !counts.iter().any(is_loop);
        let link = *asker.filter(is_busy).or(busiest)?;
        let (keys, hits) = group(link, &links, size);
        let parts = Vec::from_iter(
            keys.iter()
                .map(|key| Rc::clone(&self.installed[key].fragment)),
        );
        if let Some(part) = parts.iter().find(|it| it.has_changed(&mut turn.program)) {
            return Some(self.discard(part, turn));
        }
        self.merge_parts(&parts, hits, turn)?;
        self.count_anew(&keys[1..], &counts);
        None
    }

    /// Translates `parts` as one, if `hits` of their links justify that and the funds suffice.
    fn merge_parts(
        &mut self,
        parts: &[Rc<Fragment>],
        hits: u32,
        turn: &mut Turn<'_>,
    ) -> Option<()> {
        let (shared, context, first) = (self.book.clone()?, turn.context, &parts[0]);
        let latest = shared.borrow().get(first.key);
        if let Some(latest) = latest.filter(|it| it.id != first.id) {
            // Another process has been here first.
            self.can_be_merged &= self.reuse(&latest, turn).is_ok();
            return None;
        }
        let size = parts.iter().map(|part| part.size).sum::<u32>();
        let walks = all_walks(parts);
        // What a site that is complete still loses, it loses by its links.
        let is_urgent = !turn.profits && self.is_settled();
        let due = (context.policy).links_to_merge(&context.costs, size as usize, is_urgent);
        if hits < due && !self.is_merger_overdue {
            return None;
        } else if size > MAX_MERGED || walks.len() == first.walks.len() {
            (self.can_be_merged, self.is_merger_overdue) = (false, false);
            return None;
        }
        let cost_ns = turn.cost_ns(Work::Learn(size as usize));
        // A path that most runs lack loses more than a link.
        if turn.lacks_usual_path || !turn.pay(cost_ns) {
            self.merger_ns = Some(cost_ns).filter(|_| !turn.lacks_usual_path);
            return None;
        }
        self.is_merger_overdue = false;
        let mut book = shared.borrow_mut();
        let fragment = turn.translate(&mut book, first.key, walks).ok();
        let Some(fragment) = fragment.filter(|it| self.install(it, turn).is_ok()) else {
            self.can_be_merged = false;
            return None;
        };
        // Its parts had an entry and an exit each, and so would overstate what translation adds.
        if first.key == Key::ROOT {
            self.weight = fragment.weight;
        }
        let absorbed = parts[1..].iter().filter(|part| part.key != Key::ROOT);
        absorbed.for_each(|part| book.absorb(part.key));
        book.add(fragment);
        drop(book);
        turn.publish(&shared);
        Some(())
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
            rate: f64::from(hits) / 1e3,
        });
        let whole = ([1, 2, 3, 4].map(key).to_vec(), 2_400);
        assert_eq!(group(links[1], &links, |_| 100), whole);
        let part = ([1, 2, 3].map(key).to_vec(), 1_900);
        assert_eq!(group(links[1], &links, |_| MAX_MERGED / 3), part);
    }
}
