//! Carries a pass's state along the jumps that lead forwards.

use crate::ir::Label;

/// By label, the state in which the jumps so far arrive there.
pub(crate) struct Flow<S>(Vec<Option<Box<S>>>);

impl<S: Clone> Flow<S> {
    pub fn new(labels: Label) -> Self {
        Self(vec![None; labels as usize])
    }

    pub fn at(&self, label: Label) -> Option<&S> {
        self.0[label as usize].as_deref()
    }

    /// `merge` widens its first argument to cover the second.
    pub fn jump(&mut self, label: Label, state: &S, merge: impl FnOnce(&mut S, &S)) {
        match &mut self.0[label as usize] {
            Some(earlier) => merge(earlier, state),
            none => *none = Some(Box::new(state.clone())),
        }
    }

    /// Makes `state` that at `label`. It counts itself only if control `falls` into the label.
    pub fn arrive(
        &mut self,
        label: Label,
        state: &mut S,
        falls: bool,
        merge: impl FnOnce(&mut S, &S),
    ) {
        match self.0[label as usize].take() {
            Some(jumped) if falls => merge(state, &jumped),
            Some(jumped) => *state = *jumped,
            None => {}
        }
    }
}
