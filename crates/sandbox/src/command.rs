//! A program with its arguments and environment, and the methods that start it.

use std::{ffi::OsStr, fs::File, io, path::PathBuf, process::Output};

use crate::{
    Confinement, Error, Limits, Session,
    invocation::Invocation,
    sys::{self, Supervisor},
};

/// A program to start. The environment contains only the variables added with [`env`](Self::env),
/// and the default working directory is `/`. The program inherits only the standard streams and the
/// file passed to [`inherit_file`](Self::inherit_file).
#[derive(Clone)]
pub struct Command<'a> {
    invocation: Invocation<'a>,
    is_interrupted: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Command<'a> {
    /// Creates a command for the absolute path `program`, which the confinement must make
    /// executable.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        let invocation = Invocation {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            dir: "/".into(),
            inherited_file: None,
        };
        Self { invocation, is_interrupted: &|| false }
    }

    /// Adds an argument.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.invocation.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Adds an environment variable. Each `name` must be added only once.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.invocation.env.push([name.as_ref(), value.as_ref()].join(OsStr::new("=")));
        self
    }

    /// Sets the working directory. `dir` must be absolute.
    pub fn current_dir(&mut self, dir: impl Into<PathBuf>) -> &mut Self {
        self.invocation.dir = dir.into();
        self
    }

    /// Passes `file` to the program, so that a lock on it is held until the program exits.
    pub fn inherit_file(&mut self, file: &'a File) -> &mut Self {
        self.invocation.inherited_file = Some(file);
        self
    }

    /// Makes [`run`](Self::run) kill the child once `is_interrupted` returns `true`.
    pub fn stop_when(&mut self, is_interrupted: &'a (dyn Fn() -> bool + Sync)) -> &mut Self {
        self.is_interrupted = is_interrupted;
        self
    }

    /// Runs the program as a child in a new process group, and captures its output. The child is
    /// killed if it exceeds `limits` or if this process exits.
    pub fn run(&self, confinement: &Confinement, limits: &Limits) -> Result<Output, Error> {
        let mut supervisor = Supervisor::spawn(&self.invocation, None, confinement, limits)?;
        supervisor.wait_until(|_| false, self.is_interrupted)?;
        supervisor.finish()
    }

    /// Starts the program as [`run`](Self::run) does, with its standard input open for requests.
    /// The child is also killed when the calling thread ends.
    pub fn start(&self, confinement: &Confinement, limits: &Limits) -> Result<Session, Error> {
        let (stdin, input) = io::pipe().map_err(Error::with_action("create a pipe"))?;
        let supervisor = Supervisor::spawn(&self.invocation, Some(stdin), confinement, limits)?;
        Ok(Session { input, supervisor })
    }

    /// Replaces this process with the program, which keeps its PID and standard streams.
    ///
    /// Returns only on failure, possibly already confined, so the caller should report and exit.
    /// [`IsolationLevel::Subpaths`](crate::IsolationLevel::Subpaths) needs this process to have a
    /// single thread.
    pub fn exec(&self, confinement: &Confinement) -> Error {
        let Err(error) = sys::exec_confined(&self.invocation, confinement);
        error
    }
}
