drawForm((catalog, settings, changed) => settingsEditor(catalog, settings, copyOf(props.layout), changed));
