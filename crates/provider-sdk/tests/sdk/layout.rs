//! Tests the typed layout, its check by `TestHost`, and warnings.

use providerctl_sdk::{
    Declaration, Incoming, Layout, Paths, Problem, Provider, Syntax, TargetScope, protocol::Reason,
    testing::TestHost,
};

use crate::SKILL_PATH;

const PATHS: Paths = Paths::new()
    .with_skills("skills")
    .with_servers("config.toml", Syntax::Toml)
    .with_settings("config.toml", Syntax::Toml);
const LAYOUT: Layout = Layout::new("quill", ".quill").with_user_paths(PATHS);

/// A provider whose declaration and `layout` response may come from different layouts.
struct TypedProvider {
    declared: Layout,
    reported: Layout,
}

impl Provider for TypedProvider {
    fn declaration(&self) -> Declaration {
        self.declared.to_declaration("quill-provider", "1.0.0")
    }

    fn layout(&self) -> Option<String> {
        Some(self.reported.to_json())
    }

    fn validate(&self, file: &Incoming<'_>) -> Result<(), Problem> {
        if file.size() == 0 {
            file.warn("the file is empty");
        }
        Ok(())
    }
}

const PROVIDER: TypedProvider = TypedProvider { declared: LAYOUT, reported: LAYOUT };

#[test]
fn the_declaration_permits_exactly_the_paths_of_the_layout() {
    let layout = LAYOUT.with_project_paths(Paths::new().with_agents(".quill/agents"));
    let provider = TypedProvider { declared: layout, reported: layout };
    let host = TestHost::new(&provider).in_scope(TargetScope::Project);
    host.install(&[(".quill/agents/a.md", "Review.")]).unwrap();
    let refusal = host.install(&[(SKILL_PATH, "Boil.")]).unwrap_err();
    assert_eq!(refusal.reason, Reason::UnsupportedNativeSurface);
    assert!(PROVIDER.declaration().scoped.is_empty());
}

#[test]
fn a_warning_is_reported_once_and_does_not_refuse() {
    let host = TestHost::new(&PROVIDER);
    host.install(&[(SKILL_PATH, "")]).unwrap();
    assert_eq!(host.list_warnings(), [format!("`{SKILL_PATH}`: the file is empty")]);
    host.install(&[(SKILL_PATH, "Boil.")]).unwrap();
    assert!(host.list_warnings().is_empty());
}

#[test]
#[should_panic = "`skill` in `user` is outside the declared namespaces"]
fn a_layout_that_disagrees_with_the_declaration_is_detected() {
    let reported = LAYOUT.with_user_paths(PATHS.with_skills("skill"));
    TestHost::new(&TypedProvider { declared: LAYOUT, reported });
}

#[test]
#[should_panic = "`config.local.toml` in `user` is outside the declared namespaces"]
fn an_undeclared_alternate_path_of_a_config_file_is_detected() {
    struct ProviderWithAlternatePath;

    impl Provider for ProviderWithAlternatePath {
        fn declaration(&self) -> Declaration {
            PROVIDER.declaration()
        }

        fn layout(&self) -> Option<String> {
            let mut layout: serde_json::Value = serde_json::from_str(&LAYOUT.to_json()).unwrap();
            layout["user"]["servers"]["twins"] = ["config.local.toml"].into();
            Some(layout.to_string())
        }
    }

    TestHost::new(&ProviderWithAlternatePath);
}

#[test]
#[should_panic = "`skills` and `skills/agents` in `user` overlap"]
fn overlapping_paths_are_detected() {
    let layout = LAYOUT.with_user_paths(PATHS.with_agents("skills/agents"));
    TestHost::new(&TypedProvider { declared: layout, reported: layout });
}
