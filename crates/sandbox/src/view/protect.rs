//! Keeps the sandbox from changing what governs it, or what git on the host would run.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::resolve::{Resolved, resolve};
use super::{Access, Entry, Note, View, ViewRequest};
use crate::error::{During, Error, Step};
use crate::git::Repository;

impl View {
    pub(super) fn protect(&mut self, request: &ViewRequest, named_writable: &[PathBuf]) -> Result<(), Error> {
        let mut reserved = Vec::new();
        for directory in request.reserved {
            // Only what exists can be made read-only.
            let nearest = directory.ancestors().find_map(|above| Some((above, resolve(above).ok()?)));
            let Some((above, found)) = nearest else { continue };
            self.unforged(above)?;
            if self.is_writable(&found.real) {
                fs::create_dir_all(directory).during_for(Step::Resolve, directory)?;
                reserved.push(directory);
            }
        }
        for path in request.governing.iter().chain(reserved) {
            let Some(file) = self.unforged(path)? else { continue };
            if self.could_change_by_hard_link(&file, request) {
                return Err(Error::HardLink(path.clone()));
            }
            self.seal(&file.real);
        }
        // The kernel itself refuses writes to a running program, through any of its links.
        self.seal(&std::env::current_exe().during(Step::Resolve)?);

        if let Some(state) = self.unforged(request.state)? {
            if let Some(inside) = self.entries.paths().find(|path| path.starts_with(&state.real)) {
                return Err(Error::InsideState(inside.into()));
            }
            if self.shows_real(&state.real) {
                self.entries.insert(state.real, Entry::Hidden);
            }
        }
        self.protect_repositories(request.workdir, named_writable);
        Ok(())
    }

    /// Resolves a path that must lead to the same place at the next start. `None` if it is a pipe.
    fn unforged(&self, path: &Path) -> Result<Option<Resolved>, Error> {
        let found = match resolve(path) {
            Err(_) if fs::metadata(path).is_ok() => return Ok(None),
            result => result.during_for(Step::Resolve, path)?,
        };
        match found.links.iter().find(|(link, _)| self.is_writable(link)) {
            Some((link, _)) => {
                Err(Error::WritableLink { path: path.into(), link: link.clone(), real: found.real })
            }
            None => Ok(Some(found)),
        }
    }

    fn could_change_by_hard_link(&self, file: &Resolved, request: &ViewRequest) -> bool {
        let (file, account) = (&file.metadata, request.account);
        let has_right = account.is_root || file.uid() == account.host.uid || file.mode() & 0o022 != 0;
        let is_beside = |tree: &Path| fs::metadata(tree).is_ok_and(|tree| tree.dev() == file.dev());
        file.is_file()
            && file.nlink() > 1
            && has_right
            && self.granted(Access::Write).any(|(tree, _)| is_beside(tree))
    }

    fn seal(&mut self, real: &Path) {
        let is_writable = self.is_writable(real);
        match self.entries.get_mut(real) {
            Some(Entry::Bind(bind)) if bind.access == Access::Write && !bind.device => {
                bind.access = Access::Read
            }
            Some(_) => {}
            None if is_writable => self.entries.insert(real, Entry::Sealed),
            None => {}
        }
    }

    fn protect_repositories(&mut self, workdir: &Path, named_writable: &[PathBuf]) {
        let trees = self.granted(Access::Write).filter(|(_, bind)| bind.directory).map(|(tree, _)| tree);
        let mut repositories: Vec<_> = trees.filter_map(Repository::at).collect();
        let own = workdir.ancestors().find_map(Repository::at).filter(|_| self.is_writable(workdir));
        if let Some(own) = own {
            if own.worktree.as_deref() == Some(workdir) && !self.is_writable(&own.common) {
                self.notes.push(Note::RepositoryNotWritable(own.common.clone()));
            }
            let above =
                own.worktree.clone().filter(|root| !self.shows_real(root) && !self.is_home_or_above(root));
            self.notes.extend(above.map(Note::RepositoryAbove));
            if !repositories.contains(&own) {
                repositories.push(own);
            }
        }
        // A grant of something inside a git directory does not get round this.
        let trees = self.granted(Access::Write).map(|(tree, _)| tree);
        let enclosing = trees.filter_map(|tree| tree.ancestors().skip(1).find_map(Repository::at));
        for repository in repositories.iter().cloned().chain(enclosing).collect::<Vec<_>>() {
            // Only what exists can be made read-only.
            if self.is_writable(&repository.common) {
                let _ = fs::create_dir(repository.common.join("hooks"));
            }
            for path in repository.sealed() {
                let Ok(found) = resolve(&path) else { continue };
                if !named_writable.contains(&found.real) {
                    found.links.iter().for_each(|(link, _)| self.seal(link));
                    let inside = self.granted(Access::Write).map(|(tree, _)| tree.to_owned());
                    let inside = inside.filter(|tree| tree.starts_with(&found.real));
                    let inside: Vec<_> = inside.filter(|tree| !named_writable.contains(tree)).collect();
                    inside.iter().chain([&found.real]).for_each(|path| self.seal(path));
                }
            }
        }
        self.repositories = repositories;
    }

    /// The directories that must not be renamed, since that would carry a protected path away and free its name.
    pub(crate) fn pins(&self) -> BTreeSet<&Path> {
        let is_movable = |above: &&Path| !self.entries.contains(above) && self.is_writable(above);
        self.entries.paths().flat_map(|path| path.ancestors().skip(1).take_while(is_movable)).collect()
    }
}
