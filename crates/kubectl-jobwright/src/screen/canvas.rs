//! A picture that is redrawn in place.

use anyhow::Result;

use super::{Line, Screen, write};

/// It neither hides the cursor nor switches screens, so Ctrl-C leaves nothing to undo and the last
/// picture stays.
pub struct Canvas {
    screen: Screen,
    shown: Vec<Line>,
    size: Option<(usize, usize)>,
}

impl Canvas {
    pub(super) fn new(screen: Screen) -> Self {
        Self { screen, shown: Vec::new(), size: Screen::size() }
    }

    /// Replaces the picture with the one that `render` makes for so many rows and columns.
    pub fn draw(&mut self, render: impl FnOnce((usize, usize)) -> Vec<Line>) -> Result<()> {
        let size = Screen::size();
        // The cursor needs the last row, and erasing after a full line would take its last cell.
        let (rows, columns) =
            size.map_or((1, 1), |(r, c)| (r.saturating_sub(1), c.saturating_sub(1)));
        let lines = render((rows, columns)).into_iter().take(rows);
        let lines: Vec<_> = lines.map(|line| line.clipped(columns)).collect();
        let back = match self.shown.len() {
            // The terminal may have folded the old lines, so nobody knows where they begin.
            _ if size != self.size => "\x1b[H".to_owned(),
            _ if lines == self.shown => return Ok(()),
            0 => String::new(),
            count => format!("\x1b[{count}F"),
        };
        // Erasing only what is left over, and in the same write, avoids flicker.
        write(&format!("{back}{}\x1b[J", self.screen.text(&lines, "\x1b[K\n")))?;
        (self.shown, self.size) = (lines, size);
        Ok(())
    }
}
