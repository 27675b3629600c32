//! Derives a built-in provider's declaration from its layout.

use package::Kind;
use protocol::{ComponentKind, Declaration, RelPath, Surface, TargetScope};

use crate::{Layout, SHARED, Scope};

impl Layout {
    /// Returns the identity and namespaces of this layout's built-in provider.
    pub fn build_declaration(&self) -> Declaration {
        let user_root =
            (self.id.as_str() == SHARED).then_some((TargetScope::UserRoot, Scope::User));
        let scopes = [(TargetScope::Project, Scope::Project)].into_iter().chain(user_root);
        let surfaces = scopes.map(|(wire_scope, scope)| (wire_scope, self.build_surface(scope)));
        Declaration {
            provider_id: format!("providerctl-{}", self.id),
            provider_version: env!("CARGO_PKG_VERSION").to_owned(),
            harness_id: self.id.to_string(),
            global: self.build_surface(Scope::User),
            scoped: surfaces.filter(|(_, surface)| !surface.namespaces.is_empty()).collect(),
            instruction_file: self.user.instructions.clone(),
        }
    }

    /// Returns the [routes](Self::list_routes), with each kind converted to a [`ComponentKind`].
    pub fn list_protocol_routes(&self, scope: Scope) -> Vec<(ComponentKind, RelPath)> {
        self.list_routes(scope)
            .into_iter()
            .map(|(kind, path)| (to_component_kind(kind), path))
            .collect()
    }

    fn build_surface(&self, scope: Scope) -> Surface {
        let (kinds, namespaces) = self.list_protocol_routes(scope).into_iter().unzip();
        Surface { kinds, namespaces }
    }
}

fn to_component_kind(kind: Kind) -> ComponentKind {
    match kind {
        Kind::Skill => ComponentKind::Skill,
        Kind::Agent => ComponentKind::Agent,
        Kind::Command => ComponentKind::Command,
        Kind::Instruction => ComponentKind::Instruction,
        Kind::Mcp => ComponentKind::Mcp,
        Kind::Hook => ComponentKind::Hook,
        Kind::Setting => ComponentKind::Setting,
        Kind::Root | Kind::Plugin => ComponentKind::Plugin,
    }
}
