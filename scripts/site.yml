# Zensical's settings. build_site.py adds the navigation, and puts them beside its copy of the pages.
site_name: ContractForge for Airflow
use_directory_urls: false
validation: {invalid_links: true, invalid_link_anchors: true}
extra: {generator: false}
extra_css: [site.css]

theme:
  variant: modern
  font: false # The theme would load its fonts from Google.
  features: [content.code.copy, navigation.footer, navigation.top, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

# Only what GitHub's Markdown has too, and attr_list, through which site_pages.py sets the headings' anchors.
markdown_extensions:
  - attr_list
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
