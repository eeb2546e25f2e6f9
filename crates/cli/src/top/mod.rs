//! The live view: asks the daemon at intervals, and follows the keys.

mod rows;
mod view;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use signal_hook::consts::{SIGINT, SIGTERM};
use underpass_daemon::client;
use underpass_daemon::status::Status;
use underpass_supervisor::report::Balance;
use underpass_supervisor::wording::{native, net};

use crate::overview::obstacle;
use crate::summary::plain;
use rows::{Key, Row};

/// How soon a new status or a signal is noticed.
const TICK: Duration = Duration::from_millis(100);
const PAGE: isize = 10;

type Update = (Instant, Result<Status, client::Error>);

struct Top {
    headline: String,
    outcome: String,
    rows: Vec<Row>,
    updated: Instant,
    sites: bool,
    /// The chosen row, by its key, so that it stays chosen when the order changes.
    chosen: Option<Key>,
    table: TableState,
}

/// The net figure of all targets, and the commonest reason for a native call. Only root gets them.
fn outcome(status: &Status) -> String {
    let mut all = Balance::default();
    let totals = status.targets.iter().flat_map(|target| &target.totals);
    totals.for_each(|totals| all.add(&totals.balance));
    let lines = [all.net_saved_ns.map(net), all.native.first().map(native)];
    Vec::from_iter(lines.into_iter().flatten()).join("\n")
}

fn headline(status: &Status) -> String {
    let waiting = status.targets.iter().filter(|one| one.waiting.is_some());
    obstacle(status).unwrap_or_else(|| {
        format!(
            "Targets: {}, of which {} wait. Traces use {} of {} KiB.",
            status.targets.len(),
            waiting.count(),
            status.module.arena_used.div_ceil(1024),
            status.module.arena_size >> 10
        )
    })
}

/// Asks for the status in a thread of its own, so that the keys work while the daemon is silent.
fn updates(interval: Duration) -> mpsc::Receiver<Update> {
    let (sender, receiver) = mpsc::sync_channel(1);
    thread::spawn(move || {
        loop {
            thread::sleep(interval);
            let status = client::status();
            if sender.send((Instant::now(), status)).is_err() {
                break;
            }
        }
    });
    receiver
}

impl Top {
    fn update(&mut self, (now, status): Update) {
        let seconds = (now - self.updated).as_secs_f64();
        self.updated = now;
        self.outcome = status.as_ref().map(outcome).unwrap_or_default();
        (self.headline, self.rows) = match status {
            Ok(status) => (headline(&status), rows::rows(&status, &self.rows, seconds)),
            Err(error) => (plain(&error.to_string()), Vec::new()),
        };
    }

    /// Moves the choice by `step` rows first.
    fn draw(&mut self, terminal: &mut DefaultTerminal, step: isize) -> io::Result<()> {
        let shown = self
            .rows
            .iter()
            .filter(|row| self.sites || row.key.1.is_none());
        let shown = Vec::from_iter(shown);
        let index = shown
            .iter()
            .position(|row| Some(&row.key) == self.chosen.as_ref());
        let index = index.unwrap_or(0).saturating_add_signed(step);
        let index = index.min(shown.len().saturating_sub(1));
        if step != 0 {
            self.chosen = shown.get(index).map(|row| row.key.clone());
        }
        self.table.select(Some(index));
        let drawn = terminal.draw(|frame| {
            view::draw(
                frame,
                [&self.headline, &self.outcome],
                &shown,
                &mut self.table,
            )
        });
        drawn.map(drop)
    }

    /// Returns how far to move the choice, or None to quit.
    fn press(&mut self, key: KeyEvent) -> Option<isize> {
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => None,
            KeyCode::Char('q') | KeyCode::Esc => None,
            KeyCode::Char('k') | KeyCode::Up => Some(-1),
            KeyCode::Char('j') | KeyCode::Down => Some(1),
            KeyCode::PageUp => Some(-PAGE),
            KeyCode::PageDown => Some(PAGE),
            code => {
                self.sites ^= code == KeyCode::Char('s');
                Some(0)
            }
        }
    }

    fn run(&mut self, terminal: &mut DefaultTerminal, interval: Duration) -> io::Result<()> {
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&stop))?;
        }
        let updates = updates(interval);
        self.draw(terminal, 0)?;
        while !stop.load(Ordering::Relaxed) {
            if event::poll(TICK)? {
                let step = match event::read()? {
                    Event::Key(key) => self.press(key),
                    _ => Some(0),
                };
                let Some(step) = step else { break };
                self.draw(terminal, step)?;
            }
            if let Ok(update) = updates.try_recv() {
                self.update(update);
                self.draw(terminal, 0)?;
            }
        }
        Ok(())
    }
}

/// Runs until the user quits, and leaves the terminal as it found it.
pub fn show(first: Status, interval: Duration) -> io::Result<()> {
    let mut top = Top {
        outcome: String::new(),
        headline: headline(&first),
        rows: rows::rows(&first, &[], 1.0),
        updated: Instant::now(),
        sites: true,
        chosen: None,
        table: TableState::new(),
    };
    let shown = ratatui::try_init().and_then(|mut terminal| top.run(&mut terminal, interval));
    ratatui::try_restore().and(shown)
}
